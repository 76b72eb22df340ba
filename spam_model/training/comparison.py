"""Decides whether a new model may replace the one in use, and spots swapped labels.

Small differences are chance, and a gate that obeyed them would stall a timer. So each test
asks whether the new model is clearly worse.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.mailboxes.classes import class_name
from spam_model.model.classifier import Model
from spam_model.model.score import SPAM_POINTS
from spam_model.training.dataset import Example, classes_and_weights
from spam_model.training.measures import Confusion, auc_error

FALSE_POSITIVE_COST = 10  # in missed spams
# Two more mistakes of one kind pass as chance; three do not.
NOISE_DEVIATIONS = 1.5
# Each training places the threshold anew, which alone moves this share of the spam.
THRESHOLD_SLACK = 0.02
COMPARED_CLASS_MESSAGES = 2000
# With less new mail than this, a tie proves little, and the training set may not shrink far.
AMPLE_CLASS_MESSAGES = 100
MIN_SHARE = 0.5  # of the current model's training mail
MAX_SHARE_OF_SPAM_LOST = 0.2
MAX_AUC_ERROR_RISE_PERCENT = 1
MIXED_UP_AUC_ERROR_PERCENT = 20
# Fewer messages that look misfiled are no pattern, even if they are all that is new.
MIN_MISFILED_MESSAGES = 20
# A model that is this close to chance (50) has no opinion on which way round labels are.
NO_OPINION_PERCENT = 10

Points = NDArray[np.float64]


class Decision(NamedTuple):
    promote: bool
    why: str


def looks_swapped(examples: Sequence[Example], models: Iterable[Model]) -> bool:
    """Whether the first model that has an opinion ranks the named ham above the named spam."""
    # Corrections are a model's own mistakes, and users' folders cannot be swapped by a typo.
    named = [not label.corrected and label.user is None for label, _ in examples]
    chosen = [examples[place] for place in _newest(examples, named)]
    spam = _classes(chosen)
    margin = max(NO_OPINION_PERCENT, _noise(50, spam))
    for model in models:
        error = auc_error(spam, _points(model, chosen))
        if abs(error - 50) > margin:
            return error > 50
    return False


def misfiled(
    examples: Sequence[Example], seen: Collection[bytes], models: Sequence[Model]
) -> str | None:
    """Says so if all the models take most of a class's new mail for the other class.

    No comparison of models shows this: the new one learns the wrong label, and so wins.
    """

    def contradicts(model: Model, example: Example) -> bool:
        score = model.score(example.features)
        # Missed spam mostly lies between the two bounds, and so does wanted advertising.
        return score.probability < 0.5 if example.label.spam else score.points >= SPAM_POINTS

    for spam in (True, False):
        new = [examples[place] for place in _newest_unseen(examples, seen, spam)]
        doubted = [
            example.label
            for example in new
            if example.label.plain and all(contradicts(model, example) for model in models)
        ]
        if len(doubted) >= MIN_MISFILED_MESSAGES and len(doubted) > len(new) / 2:
            return (
                f"{len(doubted):,} of the {len(new):,} newest {class_name(spam)} messages look "
                f"like {class_name(not spam)}, such as {doubted[-1].source}. "
                "Move them, or insist with --force."
            )
    return None


def decide(
    examples: Sequence[Example],
    held_out: Points,
    current: Model,
    seen: Collection[bytes] | None,
    places: list[int] | None = None,
) -> Decision:
    """`held_out` has each example's points from the new model, fitted without that example.

    `seen` holds the keys that the current model trained on, or is None for the starter.
    The models are compared on the examples at `places`, by default the newest not in `seen`.
    """
    places = places or _newest(examples, [label.key not in (seen or ()) for label, _ in examples])
    compared = [examples[place] for place in places]
    spam, weights = classes_and_weights(compared)
    new, old = held_out[places], _points(current, compared)
    figures = _figures(spam, new, old)

    if fault := _fault_on_new_mail(spam, weights, new, old):
        return Decision(False, f"{fault}. {figures}")
    plain = [example.label.plain for example in compared]
    error = auc_error(spam[plain], new[plain])
    if error - _noise(error, spam[plain]) > MIXED_UP_AUC_ERROR_PERCENT:
        return Decision(False, f"the recent ham and spam look mixed up; check them. {figures}")
    if seen is not None:
        before = sum(current.info["counts"].values())
        if _smaller_class(spam) < AMPLE_CLASS_MESSAGES and len(examples) < MIN_SHARE * before:
            return Decision(
                False,
                f"it trained on {len(examples):,} messages and the current model on {before:,}, "
                "and too little mail is new to both to show that it is as good.",
            )
        shared = [label.key in seen for label, _ in examples]
        record = current.info["validation"]
        if fault := _fault_on_old_mail(_classes(examples)[shared], held_out[shared], record):
            return Decision(False, f"on the current model's own mail, {fault}. Check the labels.")
    rival = "the starter" if seen is None else "the current model"
    return Decision(True, f"it is no worse than {rival}. {figures}")


def newest_half(examples: Sequence[Example], seen: Collection[bytes]) -> list[int]:
    """The places of the newer half of each class's mail that is not in `seen`."""
    halves = []
    for spam in (False, True):
        places = _newest_unseen(examples, seen, spam)
        halves += places[len(places) // 2 :]
    return halves


def _fault_on_new_mail(
    spam: NDArray[np.bool_], weights: Points, new: Points, old: Points
) -> str | None:
    # For each message: 1 if only the new model gets it wrong, -1 if only the old one does.
    lost = ((new >= SPAM_POINTS) != spam).astype(int) - ((old >= SPAM_POINTS) != spam)
    costs = weights * np.where(spam, lost - THRESHOLD_SLACK, lost * FALSE_POSITIVE_COST)
    if _clearly_positive(costs):
        return f"its mistakes cost more, with a flagged ham as {FALSE_POSITIVE_COST} missed spams"
    error, old_error = auc_error(spam, new), auc_error(spam, old)
    if error - old_error > _noise(error, spam):
        return "it tells ham from spam less well"
    # Spam among the ham makes a good model's catches look like false positives, so a model that
    # has learned to flag nothing would pass the test of cost.
    if (
        _clearly_positive(lost[spam])
        and lost[spam].mean() > MAX_SHARE_OF_SPAM_LOST
        and error > old_error / 2
    ):
        return "it catches far less spam, which points to wrongly sorted mail"
    return None


def _fault_on_old_mail(
    spam: NDArray[np.bool_], new: Points, record: Mapping[str, float]
) -> str | None:
    """Wrong labels fail both models on the new mail alike, but show in what was known before."""
    missed = 100 * (1 - Confusion.count(spam, new >= SPAM_POINTS).recall)
    old_spam = record["false_negatives"] + record["true_positives"]
    old_missed = 100 * record["false_negatives"] / old_spam
    for name, now, before, margin in (
        ("1−AUC", auc_error(spam, new), record["auc_error"], MAX_AUC_ERROR_RISE_PERCENT),
        ("missed spam", missed, old_missed, 100 * MAX_SHARE_OF_SPAM_LOST),
    ):
        if now - before > max(margin, _noise(now, spam)):
            return f"held-out {name} rose from {before:.2f}% to {now:.2f}%"
    return None


def _clearly_positive(differences: Points) -> bool:
    """A sign test on paired outcomes, with weights."""
    return bool(differences.sum() > NOISE_DEVIATIONS * np.linalg.norm(differences))


def _noise(error_percent: float, spam: NDArray[np.bool_]) -> float:
    """How far chance moves a share of the smaller class; 1−AUC varies no more than that."""
    variance = error_percent * (100 - error_percent) / max(1, _smaller_class(spam))
    return NOISE_DEVIATIONS * math.sqrt(variance)


def _figures(spam: NDArray[np.bool_], new: Points, old: Points) -> str:
    if not spam.size:
        return "No mail is new to both, so their validation figures were compared."
    ours, theirs = (Confusion.count(spam, points >= SPAM_POINTS) for points in (new, old))
    flags = f"flags {ours.false_positives} of {ours.ham} ham (before: {theirs.false_positives})"
    misses = f"misses {ours.false_negatives} of {ours.spam} spam (before: {theirs.false_negatives})"
    known = compress((flags, misses), (ours.ham, ours.spam))
    text = f"On recent mail that neither trained on, it {' and '.join(known)}"
    if _smaller_class(spam):
        text += f"; 1−AUC is {auc_error(spam, new):.2f}% (before: {auc_error(spam, old):.2f}%)"
    return f"{text}."


def _newest(examples: Sequence[Example], eligible: Sequence[bool]) -> list[int]:
    """The places of the newest eligible examples of each class."""
    places: dict[bool, list[int]] = {False: [], True: []}
    for place, example in enumerate(examples):
        if eligible[place]:
            places[example.label.spam].append(place)
    return [place for found in places.values() for place in found[-COMPARED_CLASS_MESSAGES:]]


def _newest_unseen(examples: Sequence[Example], seen: Collection[bytes], spam: bool) -> list[int]:
    unseen = [label.spam == spam and label.key not in seen for label, _ in examples]
    return _newest(examples, unseen)


def _classes(examples: Sequence[Example]) -> NDArray[np.bool_]:
    return np.array([example.label.spam for example in examples], bool)


def _points(model: Model, examples: Sequence[Example]) -> Points:
    return np.array([model.score(example.features).points for example in examples], np.float64)


def _smaller_class(spam: NDArray[np.bool_]) -> int:
    return int(min(spam.sum(), (~spam).sum()))
