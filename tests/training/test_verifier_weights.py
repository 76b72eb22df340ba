"""A trusted verifier's results reach `train` and `evaluate`, and move their weights rightly."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.checks import site_config
from milter.config.loader import load_settings
from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import EVIDENCE_BUCKETS
from spam_model.findings import Fact, Finding
from spam_model.model.file import load_model
from spam_model.store.corrections import Correction
from spam_model.training.labelled import examined, from_corrections
from spam_model.training.verifier_weights import RESULT_BUCKETS, RESULTS, fit_results
from tests.support.sorted_mail import folder, message, messages, run
from tests.support.stored_mail import write

HEADER = b"Authentication-Results: mx.example; %b\n"
FAIL = HEADER % b"dmarc=fail header.from=example.org"
PASS = HEADER % b"dkim=pass header.d=example.org"
NEITHER = HEADER % b"dkim=none; dmarc=none header.from=example.org"
NONE = b""
PRIORS = {name: EVIDENCE[name].prior for name in RESULTS}


@pytest.fixture
def config(tmp_path):
    (tmp_path / "postsift.toml").write_text('trusted_verifiers = ["mx.example"]')
    return ["--config", tmp_path / "postsift.toml"]


def verified(spam, headers):
    """Forty messages, which take turns at the headers."""
    return [headers[n % len(headers)] + message(spam, n) for n in range(40)]


def weights_after(tmp_path, *arguments):
    assert run("train", "--arch", "linear", "--out", tmp_path / "m", *arguments).exit_code == 0
    return load_model(tmp_path / "m").weights


def folders(path, ham, spam):
    return [
        *("--ham", folder(path / "ham", verified(False, ham))),
        *("--spam", folder(path / "spam", verified(True, spam))),
    ]


@pytest.mark.parametrize(
    ("ham", "spam", "moved"),
    [
        ([NONE], [NONE], {}),
        ([PASS], [FAIL], {"DMARC_FAIL": 2.0, "DKIM_PASS": -0.4}),
        ([NONE], [FAIL], {"DMARC_FAIL": 1.65}),
        ([FAIL, PASS], [FAIL, PASS], {"DMARC_FAIL": 0.5, "DKIM_PASS": -0.1}),
        ([FAIL, NONE], [FAIL, NONE], {"DMARC_FAIL": 0.75}),
        ([PASS], [NONE], {}),
        ([NONE], [PASS], {}),
        ([PASS, NONE, NONE, NONE], [PASS], {"DKIM_PASS": -0.2}),
        ([PASS] * 9 + [NEITHER], [PASS] + [NEITHER] * 4, {"DKIM_PASS": -0.4}),
        ([FAIL] + [NEITHER] * 39, [FAIL], {"DMARC_FAIL": 2.0}),
    ],
    ids=[
        "no results", "only spam fails", "only spam fails, and the ham is old", "both fail alike",
        "both fail alike, or have no result", "the spam is old", "the ham is old",
        "both pass, but most ham is old", "unsigned mail counts too", "one wanted message fails",
    ],
)  # fmt: skip
def test_the_weights_follow_the_counts(tmp_path, config, ham, spam, moved):
    weights = weights_after(tmp_path, *folders(tmp_path, ham, spam), *config)
    fitted = dict(zip(RESULTS, weights[RESULT_BUCKETS].tolist(), strict=True))
    assert fitted == pytest.approx(PRIORS | moved, abs=0.005)


def test_results_change_no_other_weight_and_need_a_trusted_verifier(tmp_path, config):
    mail = folders(tmp_path, [PASS], [FAIL])
    trusting, untrusting = weights_after(tmp_path, *mail, *config), weights_after(tmp_path, *mail)
    assert untrusting[RESULT_BUCKETS] == pytest.approx([*PRIORS.values()], abs=0.005)
    assert set(np.flatnonzero(trusting != untrusting)) == {
        EVIDENCE_BUCKETS["DKIM_PASS"],
        EVIDENCE_BUCKETS["DMARC_FAIL"],
    }


def test_results_are_read_in_a_mail_store(tmp_path, config):
    files = {
        f"example.org/ann/Maildir/{place}/1700000000.{number}:2,S": raw
        for place, spam, header in (("cur", False, PASS), (".Junk/cur", True, FAIL))
        for number, raw in enumerate(verified(spam, [header]))
    }
    weights = weights_after(tmp_path, "--mail-root", write(tmp_path / "vmail", files), *config)
    assert weights[EVIDENCE_BUCKETS["DMARC_FAIL"]] > 1.9


@pytest.mark.parametrize(
    ("stored", "facts"),
    [(None, [Fact.DMARC_FAIL]), ((), []), ((Finding(Fact.SPF_FAIL),), [Fact.SPF_FAIL])],
)
def test_a_correction_is_examined_only_if_no_findings_were_stored(config, stored, facts):
    correction = Correction(b"", FAIL + message(True, 1), True, None, False, 0, stored)
    (result,) = examined(from_corrections([correction]), site_config(load_settings(config[1])))
    assert [finding.fact for finding in result.findings] == facts


def test_evaluate_sees_the_results(tmp_path, config):
    (raw,) = messages(False, [1])
    ham, spam = folder(tmp_path / "ham", [PASS + raw]), folder(tmp_path / "spam", [FAIL + raw])
    command = ["evaluate", "--json", "--ham", ham, "--spam", spam]
    assert json.loads(run(*command, *config).stdout)["auc"] == 1
    assert json.loads(run(*command).stdout)["auc"] == 0.5


ROWS = st.tuples(
    st.tuples(*[st.booleans()] * (1 + len(RESULTS))), st.booleans(), st.floats(0.01, 500)
)


@given(st.lists(ROWS, min_size=1), st.booleans())
def test_a_weight_is_bounded_and_mail_without_results_plays_no_part(rows, old_class):
    def fitted(rows):
        return np.array(fit_results(*map(np.array, zip(*rows, strict=True))))

    times_prior = fitted(rows) / [*PRIORS.values()]
    assert ((times_prior > 0) & (times_prior < 1.5)).all()
    old_mail = ((False,) * (1 + len(RESULTS)), old_class, 1000.0)
    assert fitted([*rows, old_mail]) == pytest.approx(fitted(rows))
