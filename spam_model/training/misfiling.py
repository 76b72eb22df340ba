"""Finds misfiled mail by its held-out scores: single messages, or much of a mailbox or a class.

In a first training only the starter can give a second opinion, and it misses most of some sites'
spam, and flags most of some wanted folders. But the new model learns such mail with ease. It stays
unsure of misfiled mail, whose like is under the other label too.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from spam_model.mailboxes.classes import class_name
from spam_model.model.classifier import Model
from spam_model.training.dataset import Example
from spam_model.training.evaluation import Prediction
from spam_model.training.labelled import ClassLabel


class Sign(NamedTuple):
    """A message shows it if both models give its label less than these probabilities."""

    starter: float
    held_out: float
    least_messages: int
    least_share: float
    """Of a mailbox, or of the class."""


UNLEARNABLE = Sign(starter=0.5, held_out=0.9, least_messages=10, least_share=1 / 3)
# Wanted mail of a kind that is filed only as spam is learned with ease too. To the starter it is
# plainly wanted, while spam that it merely does not know gets about 0.3.
PLAINLY_WANTED = Sign(starter=0.15, held_out=float("inf"), least_messages=20, least_share=0.6)
MIN_SHARE_OF_CLASS = 0.05
"""Fewer misfiled messages do little harm, and a large tree always has some odd folder."""
DOUBTED_PROBABILITY = 0.05
"""A message is likely mislabelled if a model that never saw it gives its label less than this."""

_PLACE_IN_MAILBOX = re.compile(r"(?:#|;UID=)\d+\Z")


class _Belief(NamedTuple):
    """The probability that each model gives a message's label."""

    label: ClassLabel
    starter: float
    held_out: float

    def shows(self, sign: Sign) -> bool:
        return self.label.plain and self.starter < sign.starter and self.held_out < sign.held_out


def likely_mislabelled(held_out: Iterable[Prediction]) -> list[Prediction]:
    """Most likely first."""

    def belief(prediction: Prediction) -> float:
        return _for_label(prediction.probability, prediction.label.spam)

    return sorted((each for each in held_out if belief(each) < DOUBTED_PROBABILITY), key=belief)


def misfiled_at_first(
    examples: Sequence[Example], held_out: Iterable[Prediction], starter: Model
) -> str | None:
    """Says so if much of a class, or of a mailbox that was named for it, is of the other class."""
    probabilities = [prediction.probability for prediction in held_out]
    for spam, signs in ((True, (UNLEARNABLE, PLAINLY_WANTED)), (False, (UNLEARNABLE,))):
        beliefs = [
            _Belief(
                label,
                _for_label(starter.score(features).probability, spam),
                _for_label(probability, spam),
            )
            for (label, features), probability in zip(examples, probabilities, strict=True)
            if label.spam == spam
        ]
        for place, group in _groups(beliefs).items():
            for sign in signs:
                doubted = [belief.label for belief in group if belief.shows(sign)]
                least = max(sign.least_messages, MIN_SHARE_OF_CLASS * len(beliefs))
                if len(doubted) >= least and len(doubted) > sign.least_share * len(group):
                    return (
                        f"{len(doubted):,} of the {len(group):,} {class_name(spam)} messages"
                        f"{place} look like {class_name(not spam)}, such as {doubted[-1].source}"
                    )
    return None


def _for_label(spam_probability: float, spam: bool) -> float:
    return spam_probability if spam else 1 - spam_probability


def _groups(beliefs: list[_Belief]) -> dict[str, list[_Belief]]:
    """Each named mailbox, then all together. One user's folder must not hold up everyone."""
    mailboxes = defaultdict(list)
    for belief in beliefs:
        if belief.label.user is None and not belief.label.corrected:
            mailboxes[f" in {_mailbox(belief.label.source)}"].append(belief)
    return {**mailboxes, "": beliefs}


def _mailbox(source: str) -> str:
    """The mbox, CSV file or IMAP folder that a message came from, or else its file's folder."""
    place = _PLACE_IN_MAILBOX.search(source)
    return source[: place.start()] if place else str(PurePath(source).parent)
