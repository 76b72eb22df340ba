"""One labelled message, as training takes it."""

from dataclasses import dataclass

from spam_model.features import Features


@dataclass(slots=True)
class Example:
    features: Features
    spam: bool
    weight: float = 1.0
