"""Scores each message with a model that was fitted without it, through `Model.judge`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.model.classifier import Model
from spam_model.model.deep import DeepPart
from spam_model.model.score import GTUBE_POINTS, Scale
from spam_model.model.wide import PassageRule, Weights
from spam_model.training.dataset import Example

_UNCALIBRATED = Scale(spam_logit=0.0, reject_logit=5.0, even_logit=0.0, steepness=1.0)


@dataclass(frozen=True)
class HeldOut:
    examples: Sequence[Example]
    models: Sequence[Model]
    """For each example, the model that did not see it. Their scales mean nothing yet."""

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
        """The form of each message that was judged, or the passage that stood for it."""
        return [view for _, view in self._judged]

    def as_judged(self) -> list[Example]:
        """The examples with their views for features, which is what a network is asked about."""
        pairs = zip(self.examples, self.views, strict=True)
        return [Example(example.label, view) for example, view in pairs]

    def points(self, scale: Scale) -> NDArray[np.float64]:
        return np.array(
            [GTUBE_POINTS if view.gtube else scale.points(logit) for logit, view in self._judged]
        )

    def only(self, chosen: NDArray[np.bool_]) -> "HeldOut":
        return HeldOut([*compress(self.examples, chosen)], [*compress(self.models, chosen)])

    def with_deep(self, deep: DeepPart, share: float) -> "HeldOut":
        """The same models with a deep part, which must not have seen the examples either."""
        joined = {model: replace(model, deep=deep, deep_share=share) for model in set(self.models)}
        return HeldOut(self.examples, [joined[model] for model in self.models])


def cross_validate(
    examples: Sequence[Example],
    folds: NDArray[np.integer],
    fit_without: Callable[[NDArray[np.bool_]], Weights],
    passages: PassageRule,
) -> HeldOut:
    """Fit a wide part without each fold. Examples in no fold (-1) are not in the result."""
    tested = folds >= 0
    models = {
        fold: Model(fit_without(folds == fold), passages, _UNCALIBRATED)
        for fold in np.unique(folds[tested]).tolist()
    }
    return HeldOut([*compress(examples, tested)], [models[fold] for fold in folds[tested].tolist()])
