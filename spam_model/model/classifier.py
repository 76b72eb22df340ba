"""A trained model: the wide part, the deep part, and the scale that turns them into points."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import Features, Vector
from spam_model.model import explanations, passages, wide
from spam_model.model.deep import DeepPart, in_doubt, second_opinion
from spam_model.model.listings import with_listings
from spam_model.model.score import GTUBE_POINTS, Reason, Scale, Score


class Judgement(NamedTuple):
    logit: float
    wide: wide.Reading
    deep_correction: float | None
    """What the deep part added to the logit; None if it was not asked."""
    passage: passages.Passage | None = None
    """The buried passage that raised the logit further, if one did."""

    @property
    def view(self) -> Features:
        """The form of the message that was judged."""
        return self.wide.features

    @property
    def vector(self) -> Vector:
        return self.wide.filled.vector()


@dataclass(eq=False)
class Model:
    weights: wide.Weights
    scale: Scale
    passage_limit: float = math.inf
    """The suspicion from which a buried passage gets a message tagged."""
    deep: DeepPart | None = None
    deep_share: float = 0.0
    """How far a doubtful logit moves from the wide part's towards the deep part's."""
    info: dict[str, Any] = field(default_factory=dict)
    """What the model says of itself: its settings, training counts and validation figures."""
    version: str = ""
    """The checksum of the model's file."""
    trained_evidence: int = len(EVIDENCE)
    """How many of the names in EVIDENCE have weights of the model's own. The rest have priors."""
    structure_in_style: bool = False
    """Set for a model of format 1; see `Features`."""

    def judge(self, features: Features) -> Judgement:
        """The one scoring function, for serving, learning, training and measuring alike.

        Where a message has several forms, it judges the one that looks worst.
        """
        usual = self._judge_form(features)
        if features.other_form is None or features.gtube:
            return usual
        other = self.judge(features.other_form)
        return other if other.logit > usual.logit or other.view.gtube else usual

    def _judge_form(self, features: Features) -> Judgement:
        if self.structure_in_style:
            features = replace(features, structure_in_style=True)
        reading = wide.read(self.weights, features)
        logit, change = reading.logit, None
        if self.deep and in_doubt(logit):
            change = second_opinion(logit, self.deep.opinion(reading), self.deep_share)
            logit += change
        if self.scale.points(logit) < passages.MOST_POINTS:
            passage = passages.suspect(self.weights, reading, self.passage_limit)
            if passage and (raised := self.scale.logit(passage.points(self.passage_limit))) > logit:
                return Judgement(raised, reading, change, passage)
        return Judgement(logit, reading, change)

    def score(self, features: Features, explain: bool = False) -> Score:
        return self.present(self.judge(features), explain)

    def present(self, judgement: Judgement, explain: bool = False) -> Score:
        """The score, with reasons that add up to it: single words and labels if `explain`."""
        if judgement.view.gtube:
            reason = Reason("GTUBE", GTUBE_POINTS, "the standard test string for spam filters")
            return Score(GTUBE_POINTS, 1.0, [reason])
        scale, points = self.scale, self.scale.points(judgement.logit)
        list_reasons = explanations.in_detail if explain else explanations.in_outline
        reasons = list_reasons(judgement.wide, scale.points_per_logit, scale.points(0.0))
        if judgement.deep_correction is not None:
            added = judgement.deep_correction * scale.points_per_logit
            reasons.append(Reason("DEEP", added, "the neural network's second opinion"))
        elif self.deep:
            reasons.append(Reason("DEEP", 0.0, "the neural network was not needed"))
        if judgement.passage:
            rest = points - sum(reason.points for reason in reasons)
            reasons.append(
                explanations.of_passage(judgement.view, judgement.passage, rest, explain)
            )
        probability = scale.probability(judgement.logit)
        score = Score(points, probability, reasons, may_reject=not judgement.passage)
        return with_listings(score, judgement.view.findings, scale)
