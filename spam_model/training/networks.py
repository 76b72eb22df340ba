"""Trains the LSTM and the BiLSTM with Keras, and exports them as ONNX graphs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.model.network import VOCABULARY, Network, Window
from spam_model.training.dataset import Example, classes_and_weights
from spam_model.training.linear import balanced, log_ratios
from spam_model.training.measures import auc_error
from spam_model.training.onnx_export import to_onnx
from spam_model.training.quiet_keras import keras, silence

layers = keras.layers

STEPS = 200
EPOCHS = 7
EMBEDDING_WIDTH = 16
UNITS = 32
BATCH_MESSAGES = 32
MIN_EPOCH_BATCHES, MAX_EPOCH_BATCHES = 60, 240
"""An epoch shows a small set several times, and draws a sample from a large one."""
PATIENCE_EPOCHS = 3
WORD_DROPOUT = 0.5
NAIVE_BAYES_GAIN = 0.5


def _build(arch: str, steps: int | None, training: bool) -> Any:
    """In training, batches are padded and masked. A served message comes alone, unpadded."""
    ids = keras.Input((steps,), None if training else 1, "int32", name="words")
    x = layers.Embedding(VOCABULARY, EMBEDDING_WIDTH, mask_zero=training, name="embedding")(ids)
    x = layers.Dropout(WORD_DROPOUT, noise_shape=(None, None, 1), name="word_dropout")(x)
    if arch == "bilstm":
        x = layers.Bidirectional(_lstm("lstm"), name="bilstm")(x)
    else:
        # Keras drops the mask between two LSTM layers unless each is given it.
        mask = keras.ops.not_equal(ids, 0) if training else None
        x = _lstm("second_lstm")(_lstm("first_lstm")(x, mask=mask), mask=mask)
    # Padding comes out as 0, which after ReLU can never be the greatest.
    x = layers.GlobalMaxPooling1D(name="greatest")(layers.ReLU(name="relu")(x))
    x = layers.Dense(1, name="logit")(layers.Dropout(0.2, name="dropout")(x))
    return keras.Model(ids, x, name=arch)


def _lstm(name: str) -> Any:
    return layers.LSTM(UNITS, return_sequences=True, zero_output_for_mask=True, name=name)


class KerasNetwork:
    """One network, from its first epoch to its export."""

    def __init__(self, arch: str, examples: Sequence[Example], seed: int, headers: bool) -> None:
        keras.utils.set_random_seed(seed)
        self.arch = arch
        self.history: dict[str, list[float]] = {}
        self._random = np.random.default_rng(seed)
        self._window = Window(STEPS, headers)
        longest = max(len(self._window.ids(example.features)) for example in examples)
        self._width = min(self._window.steps, 2 * longest)
        self._training = self._table(examples)
        with silence():
            self._net = _build(arch, self._width, training=True)
            self._net.get_layer("embedding").set_weights([self._first_embeddings()])
            self._net.compile(
                keras.optimizers.Adam(3e-3, global_clipnorm=1.0, use_ema=True, ema_momentum=0.98),
                keras.losses.BinaryCrossentropy(from_logits=True),
                metrics=[keras.metrics.BinaryAccuracy("accuracy", threshold=0.0)],
                jit_compile=True,
            )

    def train(self, validation: Sequence[Example]) -> None:
        """Stop early, and keep the epoch that ranks the validation mail best."""
        ids, spam, weights = self._table(validation)
        best, best_weights, best_epoch = (math.inf, math.inf), None, 0
        for epoch in range(EPOCHS):
            figures = self._epoch(*self._training)
            logits = self._predict(ids)
            loss = np.average(np.logaddexp(0, np.where(spam, -logits, logits)), weights=weights)
            figures |= {"val_loss": loss, "val_accuracy": np.mean((logits > 0) == spam)}
            for name, value in figures.items():
                self.history.setdefault(name, []).append(round(float(value), 5))
            # With one class there is no ranking, and the loss decides.
            if (result := (float(np.nan_to_num(auc_error(spam, logits))), float(loss))) < best:
                best, best_weights, best_epoch = result, self._net.get_weights(), epoch
            elif epoch - best_epoch >= PATIENCE_EPOCHS:
                break
        self._net.set_weights(best_weights)

    def catch_up(self, examples: Sequence[Example]) -> None:
        """Two more epochs on all the mail, so that the newest is not lost to validation."""
        table = self._table(examples)
        for _ in range(2):
            self._epoch(*table)

    def logits(self, messages: Sequence[Features]) -> NDArray[np.float64]:
        return self._predict(self._pad(messages))

    def layers(self) -> list[tuple[str, str, int]]:
        """The name, output shape and parameter count of each layer."""
        return [
            (f"{x.name} ({type(x).__name__})", str(x.output.shape[1:]), x.count_params())
            for x in self._net.layers
        ]

    def export(self, gain: float, offset: float) -> Network:
        """The network for serving, with its logit multiplied by `gain` and moved by `offset`."""
        *rest, kernel, bias = self._net.get_weights()
        with silence():
            served = _build(self.arch, None, training=False)
            served.set_weights([*rest, kernel * gain, bias * gain + offset])
            return Network(to_onnx(served), self._window)

    def _table(self, examples: Sequence[Example]) -> tuple[Any, Any, Any]:
        """Ids, classes, and weights that average 1 and make the classes equal."""
        spam, weights = classes_and_weights(examples)
        weights = balanced(spam, weights)
        return self._pad([each.features for each in examples]), spam, weights / weights.mean()

    def _pad(self, messages: Sequence[Features]) -> NDArray[np.int32]:
        table = np.zeros((len(messages), self._width), np.int32)
        for row, features in zip(table, messages, strict=True):
            ids = self._window.ids(features)[: self._width]
            row[: len(ids)] = ids
        return table

    def _first_embeddings(self) -> NDArray[np.float64]:
        """Near zero, but for two dimensions that start from each word's naive Bayes ratio."""
        ids, spam, weights = self._training
        counts = np.zeros((2, VOCABULARY))
        for row, side, weight in zip(ids, spam, weights, strict=True):
            counts[int(side), row] += weight  # a repeated index is added once
        half = weights.sum() / 2
        ratios = log_ratios(counts[0] + 1, counts[1] + 1, half, half)
        table = self._random.uniform(-0.02, 0.02, (VOCABULARY, EMBEDDING_WIDTH))
        table[:, :2] += NAIVE_BAYES_GAIN * np.outer(ratios, (1, -1))
        return table

    def _epoch(self, ids: Any, spam: Any, weights: Any) -> dict[str, float]:
        # Whole batches only, since XLA compiles anew for each shape.
        batches = np.clip(len(ids) // BATCH_MESSAGES, MIN_EPOCH_BATCHES, MAX_EPOCH_BATCHES)
        # Evenly spaced draws show each message about as often as its weight asks.
        draws = np.arange(batches * BATCH_MESSAGES) + self._random.random()
        rows = weights.cumsum()[:-1].searchsorted(draws * weights.sum() / len(draws))
        self._random.shuffle(rows)
        with silence():
            run = self._net.fit(
                ids[rows], spam[rows].astype(np.float32), BATCH_MESSAGES, shuffle=False, verbose=0
            )
        return {name: values[0] for name, values in run.history.items()}

    def _predict(self, ids: NDArray[np.int32]) -> NDArray[np.float64]:
        with silence():
            return self._net.predict(ids, batch_size=256, verbose=0)[:, 0].astype(np.float64)
