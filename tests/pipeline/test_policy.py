import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.checks import site_checks
from milter.config.loader import load_settings
from milter.config.settings import Settings, Thresholds
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import rewrite
from milter.pipeline.policy import Policy
from milter.pipeline.stages import Pipeline
from spam_model.errors import PostsiftError
from spam_model.reading import read_mail
from tests.support.samples import HAM, FixedScorer, trusted_facts

VERIFIER = "mx.example.org"
SIGNED = f"{VERIFIER}; dkim=pass (2048-bit key; unprotected) header.d=example.net"


def site(**flags):
    return load_settings(Path(os.devnull), **flags)


def mail(*results, author="Ann <ann@example.net>"):
    head = "".join(f"Authentication-Results: {result}\n" for result in results)
    return read_mail(f"{head}From: {author}\n\nHello\n".encode())


def decide(settings, scorer, *recipients, message=None, **envelope):
    envelope = Envelope("milter", recipients=recipients, **envelope)
    checks, message = site_checks(settings, use_dns=False), message or mail()
    found = checks.lookups.look_up(message.raw, message, envelope)
    return Pipeline(checks, scorer, Policy(settings)).decide(message, envelope, found)


@pytest.mark.parametrize(
    ("points", "action"), [(4.99, "accept"), (5, "tag"), (9.99, "tag"), (10, "reject")]
)
def test_thresholds_are_inclusive(points, action):
    assert decide(site(reject_at=10), FixedScorer(points), "bob@example.org").action == action


def test_the_default_only_tags():
    assert decide(site(), FixedScorer(1000)).action == "tag"


@pytest.mark.parametrize("to", ["Postmaster", "abuse@example.org", '"postmaster+x"@example.org'])
def test_one_postmaster_among_the_recipients_prevents_a_rejection(to):
    assert decide(site(reject_at=10), FixedScorer(50), "bob@example.org", to).action == "tag"


def test_neither_users_corrections_nor_a_queued_message_cause_a_rejection():
    assert decide(site(reject_at=5), FixedScorer(6, may_reject=False)).action == "tag"
    assert decide(site(reject_at=5), FixedScorer(6), may_reject=False).action == "tag"


def test_the_most_lenient_domain_decides_and_gives_its_threshold():
    both = Settings(reject_at=6, domains={"example.org": Thresholds(8, None)})
    assert decide(both, FixedScorer(7), "a@example.com").action == "reject"
    verdict = decide(both, FixedScorer(7), "a@example.com", "b@Lists.Example.ORG")
    assert (verdict.action, verdict.tag_at) == ("accept", 8)


def test_the_most_lenient_users_own_score_decides():
    verdict = decide(site(), FixedScorer(7, own={"b@x.org": 2}), "a@x.org", "b@x.org")
    assert (verdict.action, verdict.score) == ("accept", 2)


def test_trial_mode_tags_and_says_what_it_would_have_done():
    verdict = decide(site(reject_at=10, trial=True, subject_tag="[SPAM]"), FixedScorer(11))
    assert (verdict.action, verdict.cause, verdict.subject_tag) == ("tag", "would-reject", "[SPAM]")


def test_only_listed_networks_are_exempt():
    exemption = Policy(site(exempt_networks=["10.0.0.0/8"])).exemption
    assert exemption(Envelope("smtp", "127.0.0.1")) is None
    assert exemption(Envelope("smtp", "192.0.2.1", outgoing=True)) is None
    assert exemption(Envelope("smtp", "::ffff:10.1.2.3")) == "exempt-network"
    assert exemption(Envelope("smtp", "10.1.2.3", outgoing=True)) == "outgoing"


def test_outgoing_mail_gets_its_own_score_and_nothing_is_done_to_it():
    strict = site(reject_at=10, subject_tag="[SPAM]", block=["example.net"])
    verdict = decide(strict, FixedScorer(30, own={"a@x.org": 1}), "a@x.org", outgoing=True)
    assert (verdict.action, verdict.cause, verdict.score) == ("accept", "outgoing", 30)
    assert rewrite(HAM, verdict) == HAM


def test_an_allowed_name_needs_dns_or_a_verifier_but_a_network_does_not():
    with pytest.raises(PostsiftError, match=r"forge example\.net.*trusted_verifiers"):
        site_checks(replace(site(allow=["example.net"]), dns=None))
    verdict = decide(site(allow=["192.0.2.0/24"]), FixedScorer(30), client="192.0.2.9")
    assert (verdict.action, verdict.cause) == ("accept", "allow-list")
    assert sum(reason.points for reason in verdict.reasons) == verdict.score == -100


@pytest.mark.parametrize(
    "results",
    [
        SIGNED,
        "MX.example.org 1;\n\tDKIM = Pass header.i=@mail.example.net header.b=ab/c",
        f'{VERIFIER}; dkim=none; spf=pass smtp.mailfrom="a b"@bounce.example.net',
        f"{VERIFIER}; dmarc=pass (p=none) header.from=example.net",
        f'{VERIFIER}; spf=pass smtp.helo=a.org; spf=pass(ok) smtp.mailfrom="ann@example.net";',
        SIGNED.replace(VERIFIER, f"{VERIFIER}/4Xk2Lm0Qz1"),
    ],
)
def test_an_aligned_pass_opens_the_allow_list(results):
    allowing = site(allow=["ANN@example.net"], trusted_verifiers=[VERIFIER])
    assert decide(allowing, FixedScorer(30), message=mail(results)).cause == "allow-list"


@pytest.mark.parametrize(
    "message",
    [
        mail(),
        mail(SIGNED.replace(VERIFIER, f"{VERIFIER}.example.com")),
        mail(SIGNED.replace("pass", "fail")),
        mail(SIGNED + ".example.com"),
        mail(f"{VERIFIER}; dkim=pass header.d=example.com; dkim=fail header.d=example.net"),
        mail(f"{VERIFIER}; spf=pass smtp.helo=example.net"),
        mail(f"{VERIFIER}; spf=none (a (b); dkim=pass header.d=example.net )"),
        mail(f'{VERIFIER}; spf=none smtp.mailfrom="; dkim=pass header.d=example.net "@example.com'),
        mail(f'{VERIFIER}; spf=pass smtp.mailfrom="a@example.net"@example.com'),
        mail(f"{VERIFIER}; dkim=none", SIGNED),
        mail(f"{VERIFIER}; dkim=none", f"{VERIFIER}; spf=pass smtp.mailfrom=example.net"),
        mail(VERIFIER + "; dkim=fail" * 1000, SIGNED),
        mail(f"{VERIFIER}; dkim=none" + "\nX-Pad: aaaaaaaa" * 5000, SIGNED),
        mail(SIGNED, author="ann@example.net, boss@example.com"),
        mail(SIGNED, author="ann@example.net\nFrom: boss@example.com"),
        mail(SIGNED.replace(".net", ".com"), author='"ann@example.net" <eve@example.com>'),
    ],
)
def test_a_forged_author_does_not_pass_the_allow_list(message):
    allowing = site(allow=["example.net"], trusted_verifiers=[VERIFIER])
    verdict = decide(allowing, FixedScorer(30), message=message, sender="ann@example.net")
    assert verdict.action == "tag"


def test_a_later_verifier_of_the_same_name_hides_no_pass():
    assert trusted_facts(mail(f"{VERIFIER}; dmarc=none", SIGNED), {VERIFIER}) == {"DKIM_PASS"}


def test_results_reach_the_score_only_from_a_trusted_verifier():
    scorer, message = FixedScorer(0), mail(SIGNED, f"{VERIFIER}; spf=fail smtp.mailfrom=a.org")
    decide(site(), scorer, message=message)
    assert not scorer.findings
    verdict = decide(site(trusted_verifiers=[VERIFIER]), scorer, message=message)
    expected = (("DKIM_PASS", "example.net"), ("SPF_FAIL", "a.org"))
    assert scorer.findings == verdict.findings == expected


@pytest.mark.parametrize("entry", ["ann@example.net", "@example.net", "bücher.example", "::/0"])
def test_blocked_mail_is_tagged_and_only_rejected_if_any_mail_is(entry):
    envelope = {"sender": "x@news.xn--bcher-kva.example", "client": "2001:db8::1"}
    assert decide(site(block=[entry]), FixedScorer(-3), **envelope).action == "tag"
    rejecting = site(block=[entry], reject_at=10)
    assert decide(rejecting, FixedScorer(-3), **envelope).action == "reject"


@pytest.mark.parametrize(
    "author",
    [
        "<ann@(c)bad.example.org>",
        "Ann (a (nested) \\) one) <ann (x) @ bad . example (y) . org (z)>",
        "<@relay.example,@other.example:ann@bad.example.org>",
        '"Ann"@BAD.example.org.',
        "team: bob@example.net, ann@bad.example.org;",
        "bob@example.net\nFrom: ann@bad.example.org",
        "bob@example.net" + "\nFrom: bob@example.net" * 50 + "\nFrom: ann@bad.example.org",
        "".join(f"u{n}@example.net, " for n in range(2000)) + "ann@bad.example.org",
        "ann@bad.example.org <bob@example.net>",
        "<ann@bad.example.org@example.net>",
        "<ann@ｂａｄ。exam\u00adple.org>",
        "<ann@b(c)ad.example.org>",
        "( <ann@(c)bad.example.org>",
        '" <ann@(c)bad.example.org>',
        '"ann@bad.example.org" <>',
        "=?utf-8?q?Ann_=3Cann=40bad.example.org=3E?=",
        "ann@=?utf-8?q?bad.example.org?=",
        "(c)" * 15_000 + "<ann@bad.example.org>",
        "<ann@" + "(" * 20_000 + ")" * 20_000 + "bad.example.org>",
        "<ann" + " " * 50_000 + "@bad.example.org" + "." * 999 + ">",
    ],
    ids=lambda author: author[:50],
)
@pytest.mark.parametrize("entry", ["ann@bad.example.org", "example.org"])
def test_no_way_to_write_a_blocked_sender_escapes(entry, author):
    verdict = decide(site(block=[entry]), FixedScorer(0), message=mail(author=author))
    assert verdict.cause == "block-list"


@pytest.mark.parametrize(
    "author",
    [
        '"ann@bad.example.org"@example.net',
        '"ann@bad.example.org via Garden" <list@example.net>',
        "bob@example.net (for ann@bad.example.org)",
        "<@bad.example.org:bob@example.net>",
        "ann@bad.example.org.example.net",
        "ann@notbad.example.org",
    ],
)
def test_a_mere_mention_of_a_blocked_sender_is_not_blocked(author):
    blocking = site(block=["bad.example.org"])
    assert decide(blocking, FixedScorer(0), message=mail(author=author)).cause == "score"


@pytest.mark.parametrize("entry", ["bücher.公司.cn", "xn--bcher-kva.xn--55qx5d.cn"])
@pytest.mark.parametrize("host", ["BÜCHER.xn--55qx5d.cn", "xn--bcher-kva.公司.cn"])
def test_the_lists_know_a_domain_in_either_spelling(entry, host):
    signed = f"{VERIFIER}; dkim=pass header.d=xn--bcher-kva.xn--55qx5d.cn"
    message = mail(signed, author=f"ann@{host}")
    for name in ("allow", "block"):
        lists = site(**{name: [f"ann@{entry}"]}, trusted_verifiers=[VERIFIER])
        assert decide(lists, FixedScorer(0), message=message).cause == f"{name}-list"


def test_the_more_exact_entry_decides():
    def cause(allow, block, results=SIGNED):
        lists = site(allow=[allow], block=[block], trusted_verifiers=[VERIFIER])
        envelope = {"sender": "bulk@example.net", "client": "192.0.2.1"}
        return decide(lists, FixedScorer(0), message=mail(results), **envelope).cause

    assert cause("example.net", "ann@example.net") == "block-list"
    assert cause("ann@example.net", "example.net") == "allow-list"
    assert cause("example.net", "bulk@example.net") == "block-list"
    assert cause("example.net", "example.net") == "allow-list"
    assert cause("example.net", "example.net", f"{VERIFIER}; dkim=none") == "block-list"
    assert cause("192.0.2.0/24", "192.0.2.1") == "block-list"
    assert cause("192.0.2.1", "ample.net") == "allow-list"


@given(st.lists(st.sampled_from([*'()";\\= @', "dkim=pass", "header.d=", "example.com"])))
def test_no_header_passes_a_domain_that_it_does_not_name(pieces):
    assert not trusted_facts(mail(f"{VERIFIER};{''.join(pieces)}"), {VERIFIER})
