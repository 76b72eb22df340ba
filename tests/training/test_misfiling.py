"""The rules, on made-up beliefs: here an example's features are the starter's probability."""

from types import SimpleNamespace

import pytest

from spam_model.training.dataset import Example
from spam_model.training.labelled import ClassLabel
from spam_model.training.misfiling import misfiled_at_first

STARTER = SimpleNamespace(score=lambda probability: SimpleNamespace(probability=probability))


def mailbox(source, spam, count, starter, held_out, **fields):
    return [
        (Example(ClassLabel(spam, source=source.format(number), **fields), starter), held_out)
        for number in range(count)
    ]


def doubt(*more):
    right = [*mailbox("Inbox#{}", False, 100, 0.1, 0), *mailbox("Junk#{}", True, 100, 0.9, 1)]
    examples, held_out = zip(*right, *more, strict=True)
    return misfiled_at_first(examples, [SimpleNamespace(probability=p) for p in held_out], STARTER)


@pytest.mark.parametrize(
    ("spam", "count", "starter", "held_out", "found"),
    [
        (True, 30, 0.3, 0.6, True),
        (False, 30, 0.7, 0.4, True),
        (True, 30, 0.05, 0.99, True),
        (True, 30, 0.3, 0.99, False),  # spam that only the starter misses
        (False, 30, 0.99, 0.01, False),  # wanted mail that only the starter flags
        (True, 30, 0.7, 0.4, False),
        (True, 9, 0.05, 0.05, False),
    ],
)
def test_a_mailbox_is_doubted_by_both_models_or_is_plainly_wanted(
    spam, count, starter, held_out, found
):
    assert bool(doubt(*mailbox("Box#{}", spam, count, starter, held_out))) is found


@pytest.mark.parametrize("source", ["a/Box#{}", "a/Box/{}.eml", "a/Box;UID={}"])
def test_the_mailbox_is_named(source):
    assert "30 of the 30 spam messages in a/Box look" in doubt(*mailbox(source, True, 30, 0, 0))


def test_a_small_part_of_the_class_holds_nothing_up():
    assert not doubt(*mailbox("Box#{}", True, 30, 0, 0), *mailbox("Junk#{}", True, 600, 1, 1))


def test_users_folders_count_only_together_and_corrections_never():
    assert not doubt(*mailbox("ann/Junk/{}", True, 30, 0, 0, user="ann"))
    assert "90 of the 190 spam messages look" in doubt(*mailbox("a/{}", True, 90, 0, 0, user="ann"))
    assert not doubt(*mailbox("a correction", True, 300, 0, 0, corrected=True))
    assert not doubt(*mailbox("ann/Junk/{}", True, 300, 0, 0, user="ann", weight=0.2))
