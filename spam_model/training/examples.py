"""One labelled message, as training takes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features


@dataclass(slots=True)
class Example:
    features: Features
    spam: bool
    weight: float = 1.0


def classes_and_weights(
    examples: Sequence[Example],
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    spam = np.array([example.spam for example in examples], bool)
    return spam, np.array([example.weight for example in examples], np.float64)
