"""A trained model: the wide part, the deep part, and the scale that turns them into points."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spam_model import explain as explaining
from spam_model import wide
from spam_model.deep import DeepPart
from spam_model.features import Features, Vector
from spam_model.reasons import GTUBE_POINTS, Reason, Score
from spam_model.scale import Scale


class Judgement(NamedTuple):
    logit: float
    wide: wide.Reading
    deep_logit: float
    """The deep part's share of the logit."""

    @property
    def view(self) -> Features:
        return self.wide.view

    @property
    def vector(self) -> Vector:
        return self.wide.vector


@dataclass(eq=False)
class Model:
    weights: wide.Weights
    scale: Scale
    deep: DeepPart | None = None
    deep_share: float = 0.0
    """How much of the logit the deep part decides; the wide part decides the rest."""
    info: dict[str, Any] = field(default_factory=dict)
    """What the model says of itself: its settings, training counts and validation figures."""
    version: str = ""
    """The checksum of the model's file."""

    def judge(self, features: Features) -> Judgement:
        reading = wide.read(self.weights, features)
        deep_logit = self.deep_share * self.deep.logit(reading.view) if self.deep else 0.0
        return Judgement((1 - self.deep_share) * reading.logit + deep_logit, reading, deep_logit)

    def score(self, features: Features, explain: bool = False) -> Score:
        return self.present(self.judge(features), explain)

    def present(self, judgement: Judgement, explain: bool = False) -> Score:
        """The score, with reasons that add up to it: single words and labels if `explain`."""
        if judgement.view.gtube:
            reason = Reason("GTUBE", GTUBE_POINTS, "the standard test string for spam filters")
            return Score(GTUBE_POINTS, 1.0, [reason])
        scale = self.scale
        list_reasons = explaining.in_detail if explain else explaining.in_outline
        reasons = list_reasons(
            judgement.wide, (1 - self.deep_share) * scale.points_per_logit, scale.points(0.0)
        )
        if self.deep:
            points = judgement.deep_logit * scale.points_per_logit
            reasons.append(Reason("DEEP", points, "the neural network's reading of the text"))
        return Score(scale.points(judgement.logit), scale.probability(judgement.logit), reasons)
