"""Measures of a spam filter's quality, in NumPy alone.

`spam` holds the true classes, and a higher score means more like spam. A measure that the
given mail cannot define, such as a ranking of one class, is NaN.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _by_class(
    spam: ArrayLike, scores: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The sorted scores of ham, and those of spam."""
    is_spam, values = np.asarray(spam, dtype=bool), np.asarray(scores, dtype=np.float64)
    return np.sort(values[~is_spam]), np.sort(values[is_spam])


def _share(part: float, whole: int) -> float:
    return float(part) / whole if whole else math.nan


def auc_error(spam: ArrayLike, scores: ArrayLike) -> float:
    """1−AUC in percent: how often a spam scores below a wanted message. Ties count half."""
    ham_scores, spam_scores = _by_class(spam, scores)
    below = np.searchsorted(spam_scores, ham_scores, side="left").sum()
    below_or_tied = np.searchsorted(spam_scores, ham_scores, side="right").sum()
    return 100 * _share((below + below_or_tied) / 2, ham_scores.size * spam_scores.size)


def missed_at(spam: ArrayLike, scores: ArrayLike, false_positive_rate: float) -> float:
    """The percentage of spam missed when at most this share of ham (0.01 is 1%) is flagged."""
    ham_scores, spam_scores = _by_class(spam, scores)
    if not ham_scores.size:
        return math.nan
    highest_passed = ham_scores[-1 - int(false_positive_rate * ham_scores.size)]
    return 100 * _share(np.sum(spam_scores <= highest_passed), spam_scores.size)


def roc_curve(
    spam: ArrayLike, scores: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The shares of ham and of spam that are flagged as the threshold falls."""
    thresholds = np.append(np.unique(np.asarray(scores)), np.inf)[::-1]
    ham, caught = (1 - np.searchsorted(s, thresholds) / s.size for s in _by_class(spam, scores))
    return ham, caught


@dataclass(frozen=True)
class Confusion:
    """The outcomes at one threshold, with spam as the positive class. Shares run from 0 to 1."""

    true_negatives: int
    false_positives: int
    false_negatives: int
    true_positives: int

    @classmethod
    def count(cls, spam: ArrayLike, flagged: ArrayLike) -> "Confusion":
        cells = 2 * np.asarray(spam, dtype=int) + np.asarray(flagged, dtype=int)
        return cls(*np.bincount(cells, minlength=4).tolist())

    @property
    def ham(self) -> int:
        return self.true_negatives + self.false_positives

    @property
    def spam(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def accuracy(self) -> float:
        return _share(self.true_negatives + self.true_positives, self.ham + self.spam)

    @property
    def precision(self) -> float:
        return _share(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return _share(self.true_positives, self.spam)

    @property
    def f1(self) -> float:
        mistakes = self.false_positives + self.false_negatives
        return _share(2 * self.true_positives, 2 * self.true_positives + mistakes)

    @property
    def false_positive_rate(self) -> float:
        return _share(self.false_positives, self.ham)
