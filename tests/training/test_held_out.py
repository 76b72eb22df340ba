"""Training, promotion and `evaluate` score a message of two forms as `check` does."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from spam_model.features.extraction import GTUBE, extract
from spam_model.model.file import STARTER, load_model
from spam_model.model.score import GTUBE_POINTS, REJECT_POINTS, SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.store.folder import Store
from spam_model.training import comparison, promotion, workflows
from spam_model.training.dataset import Example
from spam_model.training.fit import fit
from spam_model.training.held_out import cross_validate
from spam_model.training.labelled import ClassLabel
from tests.support.sorted_mail import WORDS, folder, message, messages, run, sorted_folders


def two_forms(number, plain=None):
    """Wanted mail in its HTML, and spam in its plain part."""
    head, _, html = message(False, number, "Two forms").partition(b"\n\n")
    plain = plain or message(True, number).partition(b"\n\n")[2]
    return head.replace(b"text/plain", b"multipart/alternative; boundary=b") + (
        b"\n\n--b\nContent-Type: text/plain\n\n%b\n--b\nContent-Type: text/html\n\n<p>%b\n--b--\n"
        % (plain, html)
    )


def example(raw, spam=False):
    return Example(ClassLabel(spam), extract(read_mail(raw)))


def checked(raw, *options):
    return json.loads(run("check", "--json", *options, stdin=raw).stdout)["score"]


def test_held_out_scores_under_the_starters_own_parts_are_those_of_check():
    starter = load_model(STARTER)
    pitch = " ".join(WORDS[True].split()).encode()
    notes = b" attached are my minutes of the budget talks, along with some questions for Maria"
    in_doubt = [pitch[:length] + notes for length in (12, 27, 46)]
    plain_parts = [None, None, pitch + b" " + GTUBE.encode(), *in_doubt]
    raws = [*map(two_forms, range(6), plain_parts), *messages(False, range(3))]
    examples = [*map(example, raws)]
    wide = cross_validate(examples, np.arange(9) % 2, lambda _: replace(starter, deep=None))
    both = wide.changed(deep=starter.deep)
    assert both.points == pytest.approx([*map(checked, raws)], abs=1e-6)
    assert (both.logits != wide.logits).any()
    assert both.points[2] == GTUBE_POINTS


@pytest.mark.parametrize("arch", ["linear", "auto", "dense"])
def test_every_deep_part_is_calibrated_on_the_worse_form(arch):
    plain = [example(message(spam, n), spam) for n in range(30) for spam in (False, True)]
    examples = [example(two_forms(100), True), *plain, example(two_forms(101), True)]
    points = fit(examples, base=load_model(STARTER), arch=arch).held_out
    assert min(points[0], points[-1]) >= SPAM_POINTS > points[1:-1:2].max()


def test_train_and_promotion_score_as_check_does(tmp_path, monkeypatch):
    """Promotion's stand-in is the model that lacks only this message. A fold lacks a few more."""
    raw = two_forms(500)
    mail = sorted_folders(tmp_path, range(400))
    newest = ["--ham", folder(tmp_path / "newest", [raw])]
    compared = []

    def train(state, *more):
        return run("train", "--arch", "linear", *mail, *more, "--state", tmp_path / state).stdout

    def decide(examples, points, *rest):
        compared.append(points[-1])
        return comparison.decide(examples, points, *rest)

    monkeypatch.setattr(promotion, "decide", decide)
    first = train("first", *newest)
    assert "flags 1 of 401 ham, catches" in first
    assert "flags 1 of 401 ham (before: 1)" in first

    train("second")
    without = Store(tmp_path / "second").models.load_current()
    logit = without.scale.logit(checked(raw, "--state", tmp_path / "second"))
    assert "flags 1 of 1 ham (before: 1)" in train("second", *newest)
    scale = Store(tmp_path / "first").models.load_current().scale
    held_out, _, stand_in = compared
    assert scale.logit(stand_in) == pytest.approx(logit, abs=1e-6)
    assert scale.logit(held_out) == pytest.approx(logit, rel=0.1)


def test_evaluate_gives_the_score_of_check(tmp_path):
    raw = two_forms(500)
    ham, spam = folder(tmp_path / "ham", [raw]), folder(tmp_path / "spam", [message(True, 1)])
    evaluation = workflows.evaluate(workflows.Sources([str(ham)], [str(spam)]))
    assert evaluation.points[0] == pytest.approx(checked(raw), abs=1e-6)
    html_alone = checked(re.sub(rb"(?s)--b\nContent-Type: text/plain.*?(?=--b)", b"", raw))
    assert evaluation.points[0] - html_alone > REJECT_POINTS - SPAM_POINTS
