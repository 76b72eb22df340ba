"""How well scores agree with labels. Needs nothing from the `train` extra."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.model.score import SPAM_POINTS, Score
from spam_model.scorer import Scorer
from spam_model.training.labelled import ClassLabel, Labelled
from spam_model.training.measures import Confusion, auc_error, missed_at

KEPT_MISTAKES = 10  # of each class
EVEN_ODDS = 0.5
ONE_PERCENT = 0.01
MEASURES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall (spam caught)",
    "f1": "F1",
    "false_positive_rate": "Ham flagged",
}
"""Properties of Confusion, with their names for people."""


class Prediction(NamedTuple):
    label: ClassLabel
    points: float
    probability: float
    explain: Callable[[], Score]
    """Explaining is slow, so it waits until a report asks."""

    @property
    def error(self) -> float:
        """The points by which the score lies on the wrong side of the threshold."""
        return SPAM_POINTS - self.points if self.label.spam else self.points - SPAM_POINTS


@dataclass(frozen=True)
class Evaluation:
    """Each array has one entry a message."""

    labels: list[ClassLabel]
    spam: NDArray[np.bool_]
    points: NDArray[np.float64]
    probability: NDArray[np.float64]
    mistakes: dict[bool, list[Prediction]]
    """By true class, worst first."""

    @property
    def duplicates(self) -> int:
        return len(self.labels) - len({label.key for label in self.labels})

    @property
    def confusion(self) -> Confusion:
        return Confusion.count(self.spam, self.points >= SPAM_POINTS)

    @property
    def confusion_at_even_odds(self) -> Confusion:
        """At probability 0.5, where published results are measured."""
        return Confusion.count(self.spam, self.probability >= EVEN_ODDS)

    @property
    def auc_error(self) -> float:
        return auc_error(self.spam, self.points)

    @property
    def missed_at_one_percent(self) -> float:
        return missed_at(self.spam, self.points, ONE_PERCENT)

    def figures(self) -> dict[str, Any]:
        """Everything as plain data for JSON, with None for what this mail cannot define."""
        confusion = self.confusion
        return {
            "messages": len(self.labels),
            "ham": confusion.ham,
            "spam": confusion.spam,
            "duplicates": self.duplicates,
            "threshold": SPAM_POINTS,
            **_threshold_figures(confusion),
            "auc": _defined(1 - self.auc_error / 100),
            "one_minus_auc_percent": _defined(self.auc_error),
            "spam_missed_at_1_percent_fp": _defined(self.missed_at_one_percent / 100),
            "at_probability_0.5": _threshold_figures(self.confusion_at_even_odds),
        }


def score_labelled(scorer: Scorer, labelled: Iterable[Labelled]) -> Iterator[Prediction]:
    """The mail has been `examined` already."""

    def score(message: Labelled, explain: bool) -> Score:
        return scorer.score_mail(message.mail, message.findings or (), explain=explain)[0]

    for each in labelled:
        plain = score(each, False)
        yield Prediction(each.label, plain.points, plain.probability, partial(score, each, True))


def tally(predictions: Iterable[Prediction]) -> Evaluation:
    """Sum up a stream of predictions. Only the worst mistakes keep their messages in memory."""
    labels, rows = [], []
    mistakes: dict[bool, list[Prediction]] = {False: [], True: []}
    for prediction in predictions:
        spam = prediction.label.spam
        labels.append(prediction.label)
        rows.append((spam, prediction.points, prediction.probability))
        if (prediction.points >= SPAM_POINTS) != spam:
            so_far = [*mistakes[spam], prediction]
            mistakes[spam] = heapq.nlargest(KEPT_MISTAKES, so_far, key=lambda kept: kept.error)
    classes, points, probability = np.array(rows, np.float64).reshape(-1, 3).T
    return Evaluation(labels, classes.astype(bool), points, probability, mistakes)


def percent(share: float, decimals: int = 2) -> str:
    """A share from 0 to 1, for people."""
    return "n/a" if math.isnan(share) else f"{share:.{decimals}%}"


def _threshold_figures(confusion: Confusion) -> dict[str, Any]:
    shares = {name: _defined(getattr(confusion, name)) for name in MEASURES}
    return {**shares, "confusion_matrix": asdict(confusion)}


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else value
