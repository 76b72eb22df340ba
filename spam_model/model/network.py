"""A network over the sequence of words, trained on a site's own mail and served by ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.errors import PostsiftError
from spam_model.features.extraction import Features
from spam_model.model.wide import Reading

WORD_BITS = 15
"""Words share 2**15 embeddings by their hash, so a model holds no vocabulary to leak."""
VOCABULARY = (1 << WORD_BITS) + 1
"""Id 0 pads a batch in training."""
MAX_HEADER_STEPS = 48
_START = np.zeros(1, np.uint32)


class Window(NamedTuple):
    """What a network reads: a start mark, then header labels, then words."""

    steps: int
    headers: bool

    def ids(self, features: Features) -> NDArray[np.int32]:
        labels = features.header_hashes[: MAX_HEADER_STEPS * self.headers]
        hashes = np.concatenate((_START, labels, features.tokens.words[: self.steps]))
        return ((hashes[: self.steps] >> (32 - WORD_BITS)) + 1).view(np.int32)


@dataclass(eq=False)
class Network:
    graph: bytes
    window: Window

    def logit(self, features: Features) -> float:
        return self._run(self.window.ids(features)[np.newaxis])

    def opinion(self, reading: Reading) -> float:
        return self.logit(reading.features)

    @cached_property
    def _run(self) -> Callable[[NDArray[np.int32]], float]:
        import onnxruntime  # slow to import, and only such a network needs it

        options = onnxruntime.SessionOptions()
        # With no pool of threads a session survives fork, and wastes no CPU spinning.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length of input
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # it raises types of its own
            raise PostsiftError(
                "the model's network cannot be loaded. Upgrade onnxruntime, or train again."
            ) from error
        name, outputs = session.get_inputs()[0].name, [session.get_outputs()[0].name]
        return lambda ids: session.run(outputs, {name: ids})[0].item()
