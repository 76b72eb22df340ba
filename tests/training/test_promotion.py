"""The gate's rules, on made-up scores: here an example's features are the old model's points."""

from types import SimpleNamespace

import numpy as np
import pytest

from spam_model.training.comparison import decide, looks_swapped, misfiled
from spam_model.training.dataset import Example
from spam_model.training.labelled import ClassLabel

HAM, FLAGGED_HAM, MISSED_SPAM, SPAM = 0, 6, 4, 10


def model(points=float, trained_on=0):
    return SimpleNamespace(
        score=lambda features: SimpleNamespace(
            points=points(features), probability=points(features) / 6
        ),
        info={
            "counts": {"ham": trained_on, "spam": 0},
            "validation": {"auc_error": 0.2, "false_negatives": 2, "true_positives": 98},
        },
    )


def examples_of(spam, points, **fields):
    return [
        Example(ClassLabel(label, b"%d" % number, **fields), old)
        for number, (label, old) in enumerate(zip(spam, points, strict=True))
    ]


def scores(flagged=0, missed=0, size=200):
    ham = [FLAGGED_HAM] * flagged + [HAM] * (size - flagged)
    return np.array(ham + [MISSED_SPAM] * missed + [SPAM] * (size - missed), float)


def decision(new, old, seen=None):
    spam = [False] * (len(new) // 2) + [True] * (len(new) // 2)
    return decide(examples_of(spam, old), new, model(trained_on=len(seen or ())), seen)


def keys(count):
    return {b"%d" % number for number in range(count)}


@pytest.mark.parametrize(
    ("new", "old", "promoted"),
    [
        (scores(), scores(), True),
        (scores(flagged=1), scores(), True),
        (scores(flagged=4), scores(), False),
        (scores(missed=10), scores(), False),
        (scores(flagged=10), scores(missed=20), False),
        (scores(missed=20), scores(flagged=10), True),
    ],
)
def test_flagged_ham_weighs_most_and_chance_is_forgiven(new, old, promoted):
    assert decision(new, old).promote is promoted


def test_a_refusal_gives_the_figures():
    assert "flags 4 of 200 ham (before: 0)" in decision(scores(flagged=4), scores()).why


def test_mail_that_the_current_model_trained_on_does_not_favour_it():
    assert decision(scores(flagged=4), scores(), seen=keys(4)).promote


def test_a_model_that_flags_nothing_does_not_win_on_mixed_folders():
    old = scores(flagged=60, missed=60).clip(MISSED_SPAM, FLAGGED_HAM)
    result = decision(old - 3, old)
    assert not result.promote
    assert "catches far less" in result.why


def test_a_tie_on_mixed_up_folders_is_refused():
    mixed = scores(flagged=90, missed=90).clip(MISSED_SPAM, FLAGGED_HAM)
    assert "mixed up" in decision(mixed, mixed).why


def test_worse_ranking_is_refused_even_below_the_threshold():
    assert not decision(-scores() / 10, scores() / 10).promote


def test_with_no_new_mail_the_records_decide():
    assert decision(scores(), scores(), seen=keys(400)).promote
    assert not decision(scores(flagged=50, missed=50), scores(), seen=keys(400)).promote
    assert not decision(scores(size=20), scores(size=20), seen=keys(400)).promote


def test_wrong_new_labels_cannot_buy_a_tie_with_old_mail():
    # The newest 100 "spams" are ham. Neither model flags them, and the new one flags nothing else.
    old = np.array([HAM] * 200 + [SPAM] * 100 + [HAM] * 100, float)
    result = decision(old / 10, old, seen=keys(300))
    assert not result.promote
    assert "missed spam rose from 2.00% to 100.00%" in result.why


@pytest.mark.parametrize(
    ("spam", "new", "fields", "refused"),
    [
        (True, [HAM] * 30 + [SPAM] * 20, {}, True),
        (False, [SPAM] * 30, {}, True),
        (True, [MISSED_SPAM] * 30, {}, False),
        (True, [HAM] * 30 + [SPAM] * 40, {}, False),
        (True, [HAM] * 5, {}, False),
        (True, [HAM] * 30, {"corrected": True}, False),
        (True, [HAM] * 30, {"weight": 0.5}, False),
    ],
)
def test_new_mail_that_mostly_looks_like_the_other_class_is_misfiled(spam, new, fields, refused):
    examples = examples_of(
        [False] * 200 + [True] * 200 + [spam] * len(new), [*scores(), *new], **fields
    )
    assert bool(misfiled(examples, keys(400), [model()])) is refused
    assert not misfiled(examples, keys(400), [model(), model(lambda _: MISSED_SPAM)])


def test_the_first_model_with_an_opinion_finds_swapped_labels():
    spam = [False] * 200 + [True] * 200
    swapped = examples_of(spam, -scores())
    undecided, agreeing = model(lambda _: 0), model(lambda points: -points)
    assert looks_swapped(swapped, [undecided, model()])
    assert not looks_swapped(swapped, [agreeing, model()])
    assert not looks_swapped(swapped, [undecided])
    assert not looks_swapped(examples_of(spam, -scores(), corrected=True), [model()])
