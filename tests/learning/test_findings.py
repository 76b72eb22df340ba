"""A correction keeps its message's findings, is scored with them, and gives them no weight."""

import pytest

from spam_model.findings import Fact, Finding
from spam_model.learning import resemblance
from spam_model.learning.learner import Label, Learner
from spam_model.learning.site_config import SiteConfig
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from tests.learning.letters import PRIZE, campaign, chatter, flagged, missed
from tests.support.daemon import Daemon, free_port
from tests.support.milter_client import open_socket
from tests.support.sorted_mail import run
from tests.support.store import changes_in, store_at, wait_for_outbox

SIGNED = (Finding(Fact.DKIM_PASS, "example.org"), Finding(Fact.DMARC_PASS, "example.org"))
FORGED = (Finding(Fact.DMARC_FAIL, "example.org"), Finding(Fact.SPF_FAIL, "example.org"))
CONFIG = 'trusted_verifiers = ["mx.example.test"]\n'


def finding(findings):
    return SiteConfig(check=lambda _: findings)


def verified_by(verifier, raw):
    return b"Authentication-Results: %b; dkim=pass header.d=example.org\n" % verifier + raw


def stored_findings(store):
    return [correction.findings for correction in store.corrections.messages()]


def test_learn_stores_what_a_trusted_verifier_found(store, tmp_path):
    (tmp_path / "site.toml").write_text(CONFIG)
    for raw in (verified_by(b"mx.example.test", missed()), verified_by(b"stranger", missed(1))):
        options = ["--state", store.path, "--config", tmp_path / "site.toml"]
        assert run("learn", "--spam", *options, "-", stdin=raw).exit_code == 0
    assert stored_findings(store) == [SIGNED[:1], ()]


def test_tell_stores_it_too(store, tmp_path):
    raw, socket = verified_by(b"mx.example.test", missed()), tmp_path / "learn"
    head = b"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\nUser: bob\r\n"
    config = f'{CONFIG}learn_socket = "{socket}"'
    with Daemon(tmp_path, "--milter", free_port(), config=config), open_socket(socket) as client:
        client.sendall(head + b"Content-length: %d\r\n\r\n" % len(raw) + raw)
        assert b"DidSet" in client.makefile("rb").read()
        wait_for_outbox(store.path)
    assert stored_findings(store) == [SIGNED[:1]]


def test_a_detail_stays_one_bounded_line(store, starter_model):
    hostile = (Finding(Fact.SPF_FAIL, "\udcff\nDKIM_PASS " + "x" * 5000),)
    Learner(store, starter_model, finding(hostile)).learn([missed()], Label.SPAM)
    [[(fact, detail)]] = stored_findings(store)
    assert fact is Fact.SPF_FAIL and detail.startswith("? DKIM_PASS x") and len(detail) <= 320


def test_another_model_is_fitted_with_the_stored_findings(tmp_path, another_model):
    first, second = another_model(1), another_model(2)
    tables = {}
    for findings in ((), FORGED):
        store = store_at(tmp_path / str(len(findings)))
        Learner(store, first).learn([chatter(n) for n in range(9)], Label.SPAM)
        Learner(store, first, finding(findings)).learn([flagged()], Label.HAM)
        Learner(store, second).catch_up()
        tables[findings] = [
            changes_in(store, model.version).tables[0].packed for model in (first, second)
        ]
        assert tables[findings][0] == tables[findings][1]
    assert tables[FORGED] != tables[()]  # the model had more left to learn


@pytest.mark.parametrize("reported", [SIGNED, FORGED], ids=["signed", "forged"])
@pytest.mark.parametrize("label", [Label.SPAM, Label.HAM])
def test_corrections_move_mail_with_their_findings_no_more_than_other_mail(
    store, starter_model, monkeypatch, label, reported
):
    monkeypatch.setattr(resemblance, "POINTS_A_RESEMBLANCE", 1.0)  # stay under the ceiling
    for each, raws in {
        Label.SPAM: [campaign(seed) for seed in range(10)],
        Label.HAM: [chatter(seed, PRIZE) for seed in range(5)] + [flagged()],
    }.items():
        config = finding(reported if each is label else ())
        Learner(store, starter_model, config).learn(raws, each)
    mail = read_mail(campaign(0, 1))
    corrected, plain = Scorer(starter_model, store), Scorer(starter_model)
    moves = [
        corrected.score_mail(mail, findings)[0].points - plain.score_mail(mail, findings)[0].points
        for findings in ((), reported)
    ]
    assert moves[0] > 0 and moves[1] == pytest.approx(moves[0], abs=1e-3)


def test_a_wanted_message_that_failed_authentication_lifts_no_forgery(store, starter_model):
    learner = Learner(store, starter_model, finding(FORGED))
    learner.learn([chatter(seed) for seed in range(10)], Label.SPAM)
    learner.learn([flagged()], Label.HAM)
    for mail in map(read_mail, (flagged(), flagged(1))):
        before = Scorer(starter_model).score_mail(mail, FORGED)[0].points
        assert Scorer(starter_model, store).score_mail(mail, FORGED)[0].points >= before
