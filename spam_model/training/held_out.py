"""Scores each message with a model that was fitted without it, through `Model.judge`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.model import passages
from spam_model.model.classifier import Model
from spam_model.model.score import GTUBE_POINTS, Scale
from spam_model.training.dataset import Example

UNCALIBRATED = Scale(spam_logit=0.0, reject_logit=5.0, even_logit=0.0, steepness=1.0)


@dataclass(frozen=True)
class HeldOut:
    examples: Sequence[Example]
    models: Sequence[Model]
    """For each example, the model that did not see it."""

    @cached_property
    def _judged(self) -> list[tuple[float, Features]]:
        """Whole judgements hold each message's vector, and would take too much memory."""
        pairs = zip(self.models, self.examples, strict=True)
        judgements = (model.judge(example.features) for model, example in pairs)
        return [(judgement.logit, judgement.view) for judgement in judgements]

    @property
    def logits(self) -> NDArray[np.float64]:
        return np.array([logit for logit, _ in self._judged])

    @property
    def views(self) -> list[Features]:
        """The form of each message that was judged."""
        return [view for _, view in self._judged]

    @property
    def points(self) -> NDArray[np.float64]:
        return np.array(
            [
                GTUBE_POINTS if view.gtube else model.scale.points(logit)
                for model, (logit, view) in zip(self.models, self._judged, strict=True)
            ]
        )

    def as_judged(self) -> list[Example]:
        """The examples with their views for features, which is what a network is asked about."""
        pairs = zip(self.examples, self.views, strict=True)
        return [Example(example.label, view) for example, view in pairs]

    def suspicions(self) -> NDArray[np.float64]:
        """That of each message's heaviest passage, if it has one."""
        found = (
            passages.suspect(model.weights, model.judge(example.features).wide, -math.inf)
            for model, example in zip(self.models, self.examples, strict=True)
        )
        return np.array([passage.suspicion for passage in found if passage])

    def only(self, chosen: NDArray[np.bool_]) -> "HeldOut":
        return HeldOut([*compress(self.examples, chosen)], [*compress(self.models, chosen)])

    def changed(self, **parts: Any) -> "HeldOut":
        """The same models with other parts. A deep part must not have seen the examples either."""
        changed = {model: replace(model, **parts) for model in set(self.models)}
        return HeldOut(self.examples, [changed[model] for model in self.models])


def cross_validate(
    examples: Sequence[Example],
    folds: NDArray[np.integer],
    fit_without: Callable[[NDArray[np.bool_]], Model],
) -> HeldOut:
    """Fit a model without each fold. Examples in no fold (-1) are not in the result."""
    tested = folds >= 0
    models = {fold: fit_without(folds == fold) for fold in np.unique(folds[tested]).tolist()}
    return HeldOut([*compress(examples, tested)], [models[fold] for fold in folds[tested].tolist()])
