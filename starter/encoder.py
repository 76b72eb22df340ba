"""The pretrained multilingual encoder, run in NumPy: a BERT whose outputs are averaged."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
WORD_START = "▁"
TEXTS_AT_ONCE = 170
_TEXT_START, _TEXT_END = 0, 2

Floats = NDArray[np.float32]


def download() -> Path:
    """Fetch the encoder from Hugging Face, unless its cache has it, and give the folder."""
    from huggingface_hub import snapshot_download  # only a new table needs it

    return Path(snapshot_download(NAME, allow_patterns=list(FILES)))


class Encoder:
    def __init__(self, folder: Path) -> None:
        config, weights, tokenizer = (folder / name for name in FILES)
        self._config = json.loads(config.read_bytes())
        self._weights = load_file(weights)
        self.pieces: list[tuple[str, float]] = json.loads(tokenizer.read_bytes())["model"]["vocab"]
        """Each piece of the vocabulary and the log of its frequency."""

    def encode(self, pieces: Sequence[int]) -> Floats:
        """For each piece, given by its number, the vector of a text that is only that piece."""
        texts = np.array([(_TEXT_START, piece, _TEXT_END) for piece in pieces])
        batches = np.array_split(texts, 1 + len(texts) // TEXTS_AT_ONCE)
        return np.concatenate([self._run(batch).mean(axis=1) for batch in batches])

    def _run(self, ids: NDArray[np.int64]) -> Floats:
        x = self._weights["embeddings.word_embeddings.weight"][ids]
        x += self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x += self._weights["embeddings.token_type_embeddings.weight"][0]
        x = self._normalise("embeddings", x)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            x += self._dense(f"{layer}.attention.output.dense", self._attend(layer, x))
            x = self._normalise(f"{layer}.attention.output", x)
            hidden = _gelu(self._dense(f"{layer}.intermediate.dense", x))
            x = self._normalise(f"{layer}.output", x + self._dense(f"{layer}.output.dense", hidden))
        return x

    def _attend(self, layer: str, x: Floats) -> Floats:
        by_head = (*x.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._dense(f"{layer}.attention.self.{name}", x).reshape(by_head).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return (shares @ value).swapaxes(1, 2).reshape(x.shape)

    def _dense(self, name: str, x: Floats) -> Floats:
        rows = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        rows += self._weights[f"{name}.bias"]
        return rows.reshape(*x.shape[:-1], -1)

    def _normalise(self, name: str, x: Floats) -> Floats:
        x = x - x.mean(axis=-1, keepdims=True)
        x /= np.sqrt((x * x).mean(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        gain, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return x * gain + bias


def _gelu(x: Floats) -> Floats:
    """In the usual approximation by tanh, since NumPy has no error function."""
    return 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
