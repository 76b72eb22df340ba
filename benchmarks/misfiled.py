"""How often a first training finds misfiled mail, on the training halves. Part of `accuracy`."""

import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.starters import starter_without
from spam_model.learning.site_config import NO_CONFIG
from spam_model.model.classifier import Model
from spam_model.training import labelled
from spam_model.training.dataset import assemble
from spam_model.training.fit import fit
from spam_model.training.misfiling import misfiled_at_first
from starter.corpora import SPLITS

MESSAGES = (20, 50, 200, 600)
ROUNDS = 2
Mailbox = tuple[bool, list[Path]]
"""The class that it is named for, and its messages."""


def trainings(
    ham: list[Path], spam: list[Path], other_ham: list[Path], count: int, choose: random.Random
) -> Iterator[tuple[str, list[Mailbox]]]:
    def run_of(paths: list[Path]) -> list[Path]:
        start = choose.randrange(len(paths) - count)
        return paths[start : start + count]

    for _ in range(3):  # runs are the harder test, as one campaign may fill them
        yield "Sorted rightly", [(False, run_of(ham)), (True, run_of(spam))]
    some_ham, some_spam = (choose.sample(paths, 2 * count) for paths in (ham, spam))
    right = [(False, some_ham[:count]), (True, some_spam[:count])]
    few = max(25, count // 2)
    yield "Sorted rightly", right
    yield "A mailbox of ham as spam", [*right, (True, some_ham[count:][:few])]
    yield "A mailbox of spam as ham", [*right, (False, some_spam[count:][:few])]
    yield "Another site's ham as spam", [*right, (True, choose.sample(other_ham, few))]
    yield "Half of the spam is ham", [right[0], (True, some_spam[:count] + some_ham[count:])]
    yield "Half of the ham is spam", [(False, some_ham[:count] + some_spam[count:]), right[1]]


def is_doubted(mailboxes: list[Mailbox], starter: Model) -> bool:
    mail = [
        labelled.Labelled(message, label._replace(spam=spam, source=f"mailbox{number}#1"))
        for number, (spam, paths) in enumerate(mailboxes)
        for message, label, _ in labelled.from_paths([*map(str, paths)], [], print)
    ]
    examples = assemble(labelled.examined(mail, NO_CONFIG)).examples
    held_out = fit(examples, base=starter, arch="linear").predictions()
    return bool(misfiled_at_first(examples, held_out, starter))


def measure_misfiled(corpora: Path, starters: Path) -> None:
    tried: Counter[tuple[str, int]] = Counter()
    doubted: Counter[tuple[str, int]] = Counter()
    choose = random.Random(0)
    for name in SPLITS:
        starter = starter_without(name, corpora, starters)
        other = "spamassassin" if name == "lists" else "lists"
        folders = (f"{name}/train/ham", f"{name}/train/spam", f"{other}/train/ham")
        ham, spam, other_ham = (sorted((corpora / each).glob("*.eml")) for each in folders)
        for count in MESSAGES * ROUNDS:
            for case, mailboxes in trainings(ham, spam, other_ham, count, choose):
                tried[case, count] += 1
                doubted[case, count] += is_doubted(mailboxes, starter)
    print("\n| messages a class |", " | ".join(map(str, MESSAGES)), "|")
    print("|---" * (1 + len(MESSAGES)) + "|")
    for case in dict.fromkeys(case for case, _ in tried):
        cells = (f"{doubted[case, count]} of {tried[case, count]}" for count in MESSAGES)
        print(f"| {case} |", " | ".join(cells), "|")
