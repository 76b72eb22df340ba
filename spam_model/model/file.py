"""A model as one safetensors file: plain arrays and JSON, so that loading runs no code from it.

The arrays are `wide` (16-bit floats) and `deep` (the bytes of an ONNX graph; may be empty), and
for a Dense network `keys`, `vectors`, `centres` and `output`. The metadata entry `postsift` holds
the format, a checksum, the scale and the model's own account.
A damaged or newer file raises PostsiftError.

An older file is migrated as it loads, one format at a time, and keeps its version. Evidence that a
file lacks has its prior.
"""

import json
import zlib
from collections.abc import Callable, Hashable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from spam_model.atomic import write_atomically
from spam_model.errors import PostsiftError
from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import BUCKETS, EVIDENCE_BUCKETS
from spam_model.model.classifier import Model
from spam_model.model.deep import DeepPart
from spam_model.model.dense import Dense
from spam_model.model.embedding import Embedding
from spam_model.model.network import Network, Window
from spam_model.model.score import Scale
from spam_model.model.wide import Weights

Meta = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _to_format_2(meta: Meta, arrays: Arrays) -> None:
    """Structure got a block of its own. This model has learned it in the block for style."""
    meta.update(trained_evidence=43, structure_in_style=True)
    arrays["wide"] = np.pad(arrays["wide"], (0, 512))


def _to_format_3(meta: Meta, arrays: Arrays) -> None:
    """A passage is judged by its suspicion, which runs higher than its logit."""
    least_logit, _ = meta.pop("passages")
    meta["passage_limit"] = max(least_logit, meta["scale"]["spam_logit"]) + 2.0


_MIGRATIONS: dict[int, Callable[[Meta, Arrays], None]] = {2: _to_format_2, 3: _to_format_3}
"""By the format that each leads to. A step never changes, so it names no constant of today's."""
FORMAT = max(_MIGRATIONS)
"""Add a step for any change to the file, or to how a message becomes features.

Evidence and structure labels that are added at the end need none, and neither does a better reader.
tests/model/test_model_features.py holds each format to the features that it was made with.
"""
_ARRAYS = ("wide", "deep", "keys", "vectors", "centres", "output")
"""In the order of the checksum."""
_OF_THE_FILE = ("format", "created")
STARTER = Path(__file__).parents[1] / "starter.model"


def save_model(model: Model, path: Path) -> None:
    """Replace the file in one step, so that a reader sees the old model or the new one."""
    write_atomically(path, file_content(model))


def file_content(model: Model) -> bytes:
    meta, arrays = _disassemble(model)
    return safetensors.numpy.save(arrays, {"postsift": json.dumps(meta)})


def as_stored(model: Model) -> Model:
    """The model as its file will give it back: with its version, and its weights rounded."""
    return _assemble(*_disassemble(model))


def load_model(path: Path) -> Model:
    path.open("rb").close()  # the library's own errors do not say why a file cannot be read
    try:
        with safetensors.safe_open(path, "numpy") as file:
            meta = json.loads(file.metadata()["postsift"])
            if meta["format"] > FORMAT:
                raise PostsiftError(
                    f"{path}: the model has format {meta['format']}, but this release reads up to "
                    f"{FORMAT}. Upgrade postsift, or train again with this release."
                )
            names = sorted(file.keys(), key=_ARRAYS.index)
            model = _assemble(meta, {name: file.get_tensor(name) for name in names})
    except PostsiftError:
        raise
    except Exception as error:  # a damaged file can raise any type, in safetensors or here
        raise PostsiftError(
            f"{path}: not a postsift model, or a damaged one. Restore the file, or train again."
        ) from error
    # The file holds no time of its own: the same mail and seed must give the same bytes.
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    model.info["created"] = written.isoformat(timespec="seconds")
    return model


def file_stamp(path: Path) -> Hashable:
    """Changes when the file is replaced."""
    status = path.stat()
    return path, status.st_ino, status.st_mtime_ns


def _disassemble(model: Model) -> tuple[Meta, Arrays]:
    weights = model.weights.astype("<f2")
    weights[list(_priors(model.trained_evidence))] = 0  # or a changed prior would change the file
    deep, window = model.deep, None
    arrays: Arrays = {"wide": weights, "deep": np.empty(0, np.uint8)}
    if isinstance(deep, Network):
        arrays["deep"], window = np.frombuffer(deep.graph, np.uint8), deep.window
    elif deep:
        arrays.update(keys=deep.embedding.keys, vectors=deep.embedding.vectors)
        arrays.update(centres=deep.centres, output=deep.output)
    meta = {
        "format": FORMAT,
        "scale": asdict(model.scale),
        "passage_limit": model.passage_limit,
        "deep_window": window,
        "deep_share": model.deep_share,
        "trained_evidence": model.trained_evidence,
        "structure_in_style": model.structure_in_style,
        "info": {key: value for key, value in model.info.items() if key not in _OF_THE_FILE},
    }
    return {**meta, "checksum": _checksum(meta, arrays)}, arrays


def _assemble(meta: Meta, arrays: Arrays) -> Model:
    version = meta.pop("checksum")
    if version != _checksum(meta, arrays):
        raise ValueError("wrong checksum")
    for number in range(meta["format"] + 1, FORMAT + 1):
        _MIGRATIONS[number](meta, arrays)
    if arrays["wide"].shape != (BUCKETS,):
        raise ValueError("wrong shape")
    return Model(
        _with_priors(arrays["wide"], meta["trained_evidence"]),
        Scale(**meta["scale"]),
        meta["passage_limit"],
        _deep_part(meta, arrays),
        meta["deep_share"],
        {**meta["info"], "format": meta["format"]},
        version,
        meta["trained_evidence"],
        meta["structure_in_style"],
    )


def _deep_part(meta: Meta, arrays: Arrays) -> DeepPart | None:
    if "centres" in arrays:
        embedding = Embedding(arrays["keys"], arrays["vectors"])
        return Dense(embedding, arrays["centres"], arrays["output"])
    graph = arrays["deep"].tobytes()
    return Network(graph, Window(*meta["deep_window"])) if graph else None


def _with_priors(stored: np.ndarray, trained_evidence: int) -> Weights:
    weights = stored.astype(np.float32)
    for bucket, prior in _priors(trained_evidence).items():
        weights[bucket] = prior
    return weights


def _priors(trained_evidence: int) -> dict[int, float]:
    """By bucket, for the evidence that a model has no weights for."""
    untrained = list(EVIDENCE)[trained_evidence:]
    return {EVIDENCE_BUCKETS[name]: EVIDENCE[name].prior for name in untrained}


def _checksum(meta: Meta, arrays: Arrays) -> str:
    checksum = zlib.crc32(json.dumps(meta).encode())
    for array in arrays.values():
        checksum = zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"
