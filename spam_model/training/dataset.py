"""Assembles the training set: one copy of each message, one class for it, and no loud user.

The result does not depend on the order of the input. Too little mail raises PostsiftError.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from spam_model.errors import PostsiftError
from spam_model.features.extraction import Features, extract
from spam_model.mailboxes.classes import class_name
from spam_model.training.labelled import ClassLabel, Labelled

MIN_CLASS_MESSAGES = 10
# In each class, a user's folders may weigh as much as the median user's, or else this much.
FOLDER_ALLOWANCE_MESSAGES = 50
# A user who is known only by corrections may weigh the larger of these in each class.
CORRECTION_ALLOWANCE_MESSAGES = 5
CORRECTION_ALLOWANCE_SHARE = 0.02


class Example(NamedTuple):
    """One labelled message, as training takes it."""

    label: ClassLabel
    features: Features


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    """Oldest first."""
    duplicates: int
    """The further copies that were dropped."""
    conflicts: list[tuple[ClassLabel, ClassLabel]]
    """The ham copy and the spam copy of each message that was left out for having both."""
    capped_users: list[str]

    def count(self, spam: bool) -> int:
        return sum(example.label.spam == spam for example in self.examples)


def classes_and_weights(
    examples: Sequence[Example],
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    spam = np.array([label.spam for label, _ in examples], bool)
    return spam, np.array([label.weight for label, _ in examples], np.float64)


def assemble(labelled: Iterable[Labelled]) -> Dataset:
    """The mail has been `examined` already."""
    copies: defaultdict[bytes, list[Example]] = defaultdict(list)
    folder_users = set()
    for mail, label, findings in labelled:
        copies[label.key].append(Example(label, extract(mail, findings or ())))
        if label.user and not label.corrected:
            folder_users.add(label.user)

    examples, conflicts, duplicates = [], [], 0
    for key in sorted(copies):
        deciding = _deciding(copies[key])
        by_class = {copy.label.spam: copy.label for copy in deciding}
        if len(by_class) > 1:
            conflicts.append((by_class[False], by_class[True]))
        else:
            examples.append(min(deciding, key=_preference) if deciding[1:] else deciding[0])
            duplicates += len(copies[key]) - 1
    # Undated mail counts as the oldest. Its words shuffle it, since a subject tag may change a key.
    examples.sort(key=lambda each: (each.label.time, crc32(each.features.tokens.words.data)))

    shares = _user_shares(examples, folder_users)
    for place, (label, features) in enumerate(examples):
        if share := shares.get((label.user, label.spam)):
            examples[place] = Example(label._replace(weight=label.weight * share), features)
    dataset = Dataset(examples, duplicates, conflicts, sorted({user for user, _ in shares if user}))
    _require_enough(dataset)
    return dataset


def _deciding(copies: list[Example]) -> list[Example]:
    """The copies of one message whose labels count."""
    corrections = [copy for copy in copies if copy.label.corrected]
    if not corrections:
        return copies
    if trusted := [copy for copy in corrections if copy.label.user is None]:
        return trusted
    # A user's correction replaces that user's folders and the filter's own verdicts. It settles
    # a dispute between other people, but does not overrule them where they agree.
    correctors = {copy.label.user for copy in corrections}
    others = [
        copy for copy in copies if copy.label.user not in correctors and copy.label.weight == 1
    ]
    disputed = len({copy.label.spam for copy in others}) > 1
    return corrections if disputed else corrections + others


def _preference(copy: Example) -> tuple[float, str, float, bool, list[bytes]]:
    """Copies may differ in their headers, so the last resort is their content, not their order."""
    label = copy.label
    content = [block.tobytes() for block in copy.features.hashes()]
    return -label.weight, label.user or "", label.time, label.corrected, content


def _user_shares(
    examples: Sequence[Example], folder_users: set[str]
) -> dict[tuple[str | None, bool], float]:
    """By user and class, the share of its weight that mail over the user's allowance keeps."""
    shares: dict[tuple[str | None, bool], float] = {}
    for spam in (False, True):
        weights: defaultdict[str | None, float] = defaultdict(float)
        for label, _ in examples:
            if label.spam == spam:
                weights[label.user] += label.weight
        typical = median_high([weights[user] for user in folder_users & weights.keys()] or [0])
        for_folders = max(FOLDER_ALLOWANCE_MESSAGES, typical)
        for_corrections = max(
            CORRECTION_ALLOWANCE_MESSAGES, CORRECTION_ALLOWANCE_SHARE * sum(weights.values())
        )
        for user, weight in weights.items():
            allowance = for_folders if user in folder_users else for_corrections
            if user and weight > allowance:
                shares[user, spam] = allowance / weight
    return shares


def _require_enough(dataset: Dataset) -> None:
    for spam in (False, True):
        if (count := dataset.count(spam)) < MIN_CLASS_MESSAGES:
            name = class_name(spam)
            if len(dataset.conflicts) > count:
                fix = f"{len(dataset.conflicts)} more are under both labels; sort those first"
            else:
                fix = f"add more with --{name}"
            raise PostsiftError(
                f"training needs at least {MIN_CLASS_MESSAGES} different messages of each class, "
                f"and found {count} {name}; {fix}"
            )
