"""Fits the Dense network's output layer. The embedding and the hidden layer stay the starter's.

That leaves a convex problem, which ten messages can move as safely as ten thousand.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from spam_model.features.extraction import Features
from spam_model.model.dense import Dense, Floats
from spam_model.model.embedding import WORDS, Embedding
from spam_model.training.linear import balanced

UNITS = 768
FREEDOM = 50.0
"""How closely the layer fits the training mail, against staying where it was."""
ITERATIONS = 40
LEAST_EIGENVALUE = 1e-3
LEAST_CENTRE_WORDS = 20
"""The mean of fewer words' vectors could give the words away."""


def untrained(
    embedding: Embedding, messages: Sequence[Features], weights: NDArray[np.float64]
) -> Dense:
    """A network whose hidden units are the kinds of text among these messages."""
    rows = [embedding.rows(features.tokens) for features in messages]
    long = [place for place, each in enumerate(rows) if len(each) >= LEAST_CENTRE_WORDS]
    directions = np.array([embedding.direction(rows[place]) for place in long])
    kinds = KMeans(min(UNITS, len(long)), init="random", n_init=1, max_iter=5, random_state=0)
    centres = normalize(kinds.fit(directions, sample_weight=weights[long]).cluster_centers_)
    return Dense(embedding, centres, np.zeros(len(centres), np.float32))


class Fitted(NamedTuple):
    network: Dense
    history: dict[str, list[float]]
    """Loss and accuracy after each iteration, under Keras's names. `val_` is the unseen mail."""


class HiddenLayer:
    """What a network's hidden units answer to each of some messages."""

    def __init__(self, network: Dense, messages: Sequence[Features]) -> None:
        self._network = network
        embedding = network.embedding
        directions = [embedding.direction(embedding.rows(each.tokens)) for each in messages]
        self._answers = network.hidden(np.array(directions))
        # Neighbouring units answer alike. In this basis a change of the weights costs as much as it
        # changes the function, as in a kernel machine (Nyström's method).
        values, vectors = np.linalg.eigh(network.hidden(network.centres))
        self._basis = vectors / np.sqrt(values.clip(LEAST_EIGENVALUE))

    def fit(
        self, spam: NDArray[np.bool_], weights: NDArray[np.float64], unseen: NDArray[np.bool_]
    ) -> Fitted:
        """Logistic regression that starts from the network's own weights."""
        signs, costs = np.where(spam, 1, -1), FREEDOM * balanced(spam, weights * ~unseen)
        history: dict[str, list[float]] = {}

        def output(change: NDArray[np.float64]) -> Floats:
            return self._network.output + self._basis @ change.astype(np.float32)

        def loss(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            margins = signs * (self._answers @ output(change))
            pulls = (costs * signs * special.expit(-margins)).astype(np.float32)
            total = costs @ np.logaddexp(0, -margins) + change @ change / 2
            return float(total), change - pulls @ self._answers @ self._basis

        def record(change: NDArray[np.float64]) -> None:
            margins = signs * (self._answers @ output(change))
            for prefix, rows in (("", ~unseen), ("val_", unseen)):
                for name, values in (
                    ("loss", np.logaddexp(0, -margins)),
                    ("accuracy", margins > 0),
                ):
                    if rows.any():
                        mean = round(float(values[rows].mean()), 5)
                        history.setdefault(prefix + name, []).append(mean)

        solution = optimize.minimize(
            loss,
            np.zeros(len(self._basis)),
            jac=True,
            method="L-BFGS-B",
            callback=record,
            options={"maxiter": ITERATIONS},
        )
        return Fitted(replace(self._network, output=output(solution.x)), history)


def layers(network: Dense) -> list[tuple[str, str, int]]:
    """The name, output shape and parameter count of each layer."""
    units, width = network.centres.shape
    return [
        ("embedding (pretrained)", str((WORDS, width)), network.embedding.vectors.size),
        ("average", str((width,)), 0),
        ("hidden (radial)", str((units,)), network.centres.size),
        ("logit (Dense)", str((1,)), units),
    ]
