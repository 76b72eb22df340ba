"""The deep part: a network over the sequence of words, served by ONNX Runtime."""

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from spam_model.features import Features

WORD_BITS = 15
"""Words share 2**15 embeddings by their hash, so a model holds no vocabulary to leak."""
PADDING, START = 0, 1
VOCABULARY = (1 << WORD_BITS) + 2


def sequence(features: Features, steps: int) -> NDArray[np.int32]:
    """The network's input: a start mark, so that it is never empty, then the first words."""
    words = features.tokens.words[: steps - 1]
    ids = np.full(len(words) + 1, START, np.int32)
    ids[1:] = (words >> (32 - WORD_BITS)) + 2
    return ids


class DeepPart:
    def __init__(self, graph: bytes, steps: int) -> None:
        self.graph = graph
        self.steps = steps
        options = onnxruntime.SessionOptions()
        # With no pool of threads a session survives fork, and wastes no CPU spinning.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length of input
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name
        self._outputs = [self._session.get_outputs()[0].name]

    def logit(self, features: Features) -> float:
        ids = sequence(features, self.steps)[np.newaxis]
        return float(self._session.run(self._outputs, {self._input: ids})[0].item())
