"""The bundled model on model-written mail that it was not trained on."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spam_model.features.extraction import BIAS, GTUBE, extract
from spam_model.model.deep import MAX_SHARE, in_doubt, second_opinion
from spam_model.model.file import STARTER, load_model
from spam_model.model.passages import suspect
from spam_model.model.score import REJECT_POINTS, SPAM_POINTS
from spam_model.reading import read_mail, read_text

PITCH = """Dear friend, I am the auditor of a bank where a late customer left nine million
dollars with no next of kin. I seek your urgent assistance to transfer this fund to your account.
You will receive forty percent, and the transaction is risk free. Kindly send your full name,
address and bank details, and keep this proposal strictly confidential.
"""
MINUTES = """We went through the release plan on Monday. The parser patch still fails two of the
tests, so it moves to the next version. I think the build machine needs a newer compiler, and I
have asked about that on the list. Next week we will look at the documentation again.
"""
AGENDA = """On Thursday the team meets in the small room to review the driver and its error
handling. Please read the commit log first, and bring the output of the benchmark that you ran.
"""


@pytest.fixture(scope="module")
def starter():
    return load_model(STARTER)


def score(model, body, head="", explain=False):
    raw = f"{head}From: desk@example.com\nTo: bob@example.org\nSubject: Hello\n\n{body}"
    return model.score(extract(read_mail(raw.encode())), explain)


def test_it_tells_a_scam_from_minutes(starter):
    assert score(starter, MINUTES).points < 2
    assert score(starter, PITCH).points > 7
    assert score(starter, MINUTES).probability < 0.5 < score(starter, PITCH).probability


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Habari za asubuhi, tutaonana kesho shuleni baada ya mkutano wa walimu.",
        "გამარჯობა, ხვალ დილით სადგურთან შევხვდებით და ერთად წავალთ სოფელში.",
        "你好，我们明天下午三点在图书馆门口见面，记得把上次借的书带来。",
        "3f9a 77c1 e0d2 5b18 " * 40,
    ],
)
def test_unfamiliar_mail_scores_low(starter, text):
    assert score(starter, text).points < 4


@pytest.mark.parametrize("copies", [1, 8, 4000])
@pytest.mark.parametrize("form", ["{filler}{text}", "{text}{filler}"])
def test_filler_does_not_bury_a_pitch(starter, form, copies):
    buried = form.format(text=PITCH, filler=MINUTES * copies)
    assert score(starter, buried).points >= SPAM_POINTS


def test_filler_does_not_bury_a_short_lure(starter):
    lure = "Your mailbox password expires today. Verify your account now to avoid suspension: "
    buried = f"{lure}https://mail-check.web.app/\n{MINUTES}{AGENDA}"
    assert score(starter, buried).points >= SPAM_POINTS


@pytest.mark.parametrize("link", ["https://bit.ly/3xYz", "https://attic.synology.me:5001/"])
def test_one_link_does_not_tag_a_friends_note(starter, link):
    raw = f"From: Ann <ann@gmail.com>\nTo: bob@example.org\nSubject: Photos\n\n{link}\n"
    assert starter.score(extract(read_mail(raw.encode()))).points < SPAM_POINTS


def test_a_passage_tags_but_never_rejects(starter):
    buried = f"{MINUTES}{AGENDA}{PITCH}"
    wary = replace(starter, weights=starter.weights * 3, passage_limit=0.0)
    wary.weights[BIAS] = -30
    assert score(replace(wary, passage_limit=math.inf), buried).points < SPAM_POINTS
    result = score(wary, buried, explain=True)
    assert SPAM_POINTS < result.points < REJECT_POINTS and not result.may_reject
    assert sum(reason.points for reason in result.reasons) == pytest.approx(result.points)
    assert result.reasons[-1].name == "PASSAGE" and "parser" not in result.reasons[-1].detail
    assert '"' not in score(wary, buried).reasons[-1].detail


def suspicion(model, text):
    return suspect(model.weights, model.judge(extract(read_text(text))).wide, -math.inf).suspicion


def test_a_passage_under_the_limit_changes_nothing(starter):
    mild = replace(starter, weights=starter.weights / 4)
    text = f"{MINUTES}{AGENDA}{PITCH}"
    unasked, under, over = (
        replace(mild, passage_limit=suspicion(mild, text) + room).score(extract(read_text(text)))
        for room in (math.inf, 0.1, -0.1)
    )
    assert unasked == under and under.points < SPAM_POINTS < over.points


@pytest.mark.parametrize("rule", ["--", "_" * 40])
def test_a_passage_counts_for_less_in_a_footer(starter, rule):
    in_text, in_footer = (suspicion(starter, f"{MINUTES * 3}{x}\n{PITCH}") for x in ("", rule))
    assert in_footer < in_text - 3


def test_verdict_trace_and_status_headers_change_nothing(starter):
    added = (
        "Return-Path: <a@example.net>\nReceived: from a by b; Mon, 4 Jan 2027 10:00:00 +0000\n"
        "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=30\nX-Rspamd-Score: 20\nX-Bogosity: Spam\n"
        "Status: RO\nX-Gmail-Labels: Spam\nAuthentication-Results: mx; dkim=pass\n"
    )
    assert score(starter, MINUTES, added) == score(starter, MINUTES)


def test_gtube_scores_1000(starter):
    assert score(starter, f"{MINUTES}\n{GTUBE}\n").points == 1000


def test_the_deep_part_moves_the_score(starter):
    assert starter.deep is not None
    muted = replace(starter, deep=None)
    lines = [*PITCH.splitlines(), *MINUTES.splitlines()]
    moved = [score(starter, line).points - score(muted, line).points for line in lines]
    assert max(map(abs, moved)) > 0.1
    assert moved == pytest.approx([score(starter, line).reasons[-1].points for line in lines])


@given(st.floats(-15, 15), st.floats(-30, 30), st.floats(0.01, 5))
def test_the_blend_rises_with_either_part(wide, deep, step):
    def logit(wide, deep):
        return wide + second_opinion(wide, deep, MAX_SHARE)

    assert logit(wide + step, deep) > logit(wide, deep) <= logit(wide, deep + step)
    assert in_doubt(wide) or logit(wide, deep) == wide


@given(st.text(max_size=200), st.booleans())
def test_reasons_add_up_to_the_score(starter, text, explain):
    for result in (
        score(starter, text, "", explain),
        starter.score(extract(read_text(text)), explain),
    ):
        assert sum(r.points for r in result.reasons) == pytest.approx(result.points, abs=1e-3)


def test_only_an_explained_score_quotes_the_message(starter):
    def quoted(explain):
        return {r.detail for r in score(starter, PITCH, explain=explain).reasons if '"' in r.detail}

    assert not quoted(False)
    assert quoted(True) & {'"fund"', '"million"', '"transaction"', '"bank"', '"kindly"'}


def test_the_starter_is_under_25_mb():
    assert STARTER.stat().st_size < 25_000_000
