"""What SPF, DKIM and DMARC come to: who passes, who is tagged, and when nothing is known."""

import pytest

from milter.pipeline.headers import rewrite
from spam_model.learning.learner import Label, Learner
from spam_model.reading import read_mail
from spam_model.store.folder import Store
from tests.support.senders import BANK, FORGER, LIST, SHOP, facts, letter
from tests.support.signing import signed

TRUE = signed(letter(), "bank.test")
QUICK = "dns_seconds = 0.5\n"
LOCAL = 'local_domains = ["example.test"]\n'
DIRECTOR = letter("Ann <ann@example.test>")


def post(text, list_id="talk.lists.test", signer="lists.test"):
    altered = signed(letter(text=text), "bank.test") + b"-- \r\nThe talk list\r\n"
    return signed(b"List-Id: Talk <%b>\r\n" % list_id.encode() + altered, signer)


def test_a_pass_earns_little_and_forwarding_costs_nothing(site):
    unchecked = site('dns = "off"').judge(TRUE, BANK)
    true, forwarded = site().judge(TRUE, BANK), site().judge(TRUE, LIST)
    assert facts(true) == {"DKIM_PASS", "SPF_PASS", "DMARC_PASS"}
    assert facts(forwarded) == {"DKIM_PASS", "SPF_FAIL", "DMARC_PASS"}
    assert unchecked.score - 1 < true.score < forwarded.score < unchecked.score
    assert unchecked.stamp is None


@pytest.mark.parametrize(
    ("domain", "config", "more", "action", "cause"),
    [
        ("bank.test", "", {}, "tag", "forged"),
        ("news.bank.test", "", {}, "tag", "forged"),
        ("careful.test", "", {}, "tag", "forged"),
        ("easy.test", "", {}, "accept", "score"),
        ("plain.test", "", {}, "accept", "score"),
        ("bank.test", "tag_at = 8\nreject_at = 8.5", {}, "tag", "forged"),
        ("bank.test", "reject_forged = true", {}, "reject", "forged"),
        ("careful.test", "reject_forged = true", {}, "tag", "forged"),
        ("bank.test", "reject_forged = true\ntrial = true", {}, "tag", "would-reject"),
        ("bank.test", "reject_forged = true", {"to": "postmaster@example.test"}, "tag", "forged"),
        ("bank.test", "reject_forged = true", {"may_reject": False}, "tag", "forged"),
        ("bank.test", 'allow = ["bank.test"]', {}, "tag", "forged"),
        ("bank.test", f'allow = ["{FORGER}"]', {}, "accept", "allow-list"),
        ("example.test", LOCAL, {}, "tag", "forged"),
        ("hr.example.test", LOCAL + "reject_forged = true", {}, "reject", "forged"),
    ],
)
def test_what_becomes_of_a_forgery(site, domain, config, more, action, cause):
    verdict = site(config).judge(letter(f"ann@{domain}"), sender="x@evil.test", **more)
    assert (verdict.action, verdict.cause) == (action, cause)
    assert sum(reason.points for reason in verdict.reasons) == pytest.approx(
        verdict.score, abs=0.01
    )


@pytest.mark.parametrize("raw", [TRUE, letter()], ids=["dkim", "spf"])
def test_an_allow_entry_needs_no_other_software(site, raw):
    verdict = site('allow = ["bank.test"]').judge(raw, LIST if raw is TRUE else BANK)
    assert verdict.cause == "allow-list"


def test_an_spf_macro_may_make_a_name_that_is_no_host_name(site):
    assert "SPF_PASS" in facts(site().judge(letter(), sender="a+b=c@bank.test"))
    assert "SPF_FAIL" in facts(site().judge(letter(), sender="a+b=d@bank.test"))


@pytest.mark.parametrize(
    "envelope",
    [{"client": c} for c in ("127.0.0.1", "10.1.2.3", "100.64.0.1", "fe80::1", "::1", "")]
    + [{"is_cut": True}, {"knows_sender": False}],
    ids=str,
)
def test_dmarc_passes_or_is_unknown_where_we_have_not_seen_all(site, envelope):
    judge = site(LOCAL).judge
    for raw in (letter(), TRUE + b"added\r\n", DIRECTOR):
        verdict = judge(raw, sender="x@plain.test", **envelope)
        assert facts(verdict) == {"AUTH_NONE"} and "dmarc=fail" not in verdict.stamp.value
    assert ("DMARC_PASS" in facts(judge(TRUE, **envelope))) == ("is_cut" not in envelope)


def test_a_large_message_is_verified_too(site):
    raw = signed(letter(text="a  line \n" * 200_000), "bank.test")
    assert "DKIM_PASS" in facts(site().judge(raw))
    assert "DMARC_FAIL" in facts(site().judge(raw + b"x"))


@pytest.mark.parametrize("padding", [0, 2000])
def test_a_second_from_is_checked_too_and_earns_the_first_no_pass(site, padding):
    raw = letter("a@evil.test\nFrom: ann@bank.test" + f"\nX-Pad: {'x' * 50}" * padding)
    assert site('allow = ["evil.test"]').judge(raw, sender="a@evil.test").cause == "forged"


def junk(raw):
    for number in range(12):
        raw = signed(raw, f"{number}.slow.test")
        raw = signed(raw, "bank.test", "ed").replace(b"s=ed;", b"s=e%d;" % number, 1)
    return raw


@pytest.mark.parametrize(
    "envelope",
    [
        {"sender": "x@slow.test"},
        {"sender": "x@refusing.test"},
        {"sender": "x@greedy.test"},
        {"sender": "", "helo": "slow.test"},
        {"sender": "", "helo": ""},
        {"sender": "\udcff@a+b.bank.test", "helo": "a\r\nb", "client": "192.0.2.99"},
    ],
    ids=ascii,
)
def test_a_forger_cannot_make_dmarc_unknown_nor_spoil_a_signature(site, envelope):
    judge = site("dns_seconds = 1").judge
    assert judge(junk(letter()), **envelope).cause == "forged"
    assert "DMARC_PASS" in facts(judge(junk(TRUE), **envelope))


@pytest.mark.parametrize("domain", ["slow.test", "refusing.test", "lame.test"])
def test_silence_of_the_from_domain_is_unknown(site, domain):
    raw = signed(letter(f"ann@{domain}"), domain)
    verdict = site(f'{QUICK}local_domains = ["{domain}"]').judge(raw, sender=f"a@{domain}")
    assert facts(verdict) == {"AUTH_NONE"} and "dmarc=temperror" in verdict.stamp.value
    assert verdict.action == "accept"


@pytest.mark.parametrize(
    ("entry", "passes"),
    [(SHOP, True), ("shop.test", True), ("a@shop.test", True), ("b@shop.test", False)],
)
def test_the_sites_own_outside_senders_have_a_way_through(site, entry, passes):
    judge = site(f'{LOCAL}outside_senders = ["{entry}"]').judge
    assert (judge(DIRECTOR, SHOP, "a-1+bob=x@shop.test").action == "accept") == passes
    assert judge(DIRECTOR, FORGER, "a@shop.test").cause == "forged"
    assert judge(letter(), SHOP, "a@shop.test").cause == "forged"  # only for our own domains


def test_the_sites_own_signed_or_outgoing_mail_is_no_forgery(site):
    judge = site(LOCAL).judge
    assert facts(judge(signed(DIRECTOR, "example.test"), LIST, "")) == {"DKIM_PASS"}
    outgoing = judge(DIRECTOR, outgoing=True)
    assert not (outgoing.findings or outgoing.stamp.value)


def test_a_user_rescues_one_list_by_its_id_and_verified_domain(site, tmp_path):
    running = site()

    def causes(raw, client=LIST, sender="talk@lists.test"):
        users = ("bob@example.test", "carol@example.test")
        return [str(running.judge(raw, client, sender, user).cause) for user in users]

    def teach(label, raw, user="bob@example.test"):
        delivered = rewrite(raw, running.judge(raw, LIST, "talk@lists.test"))
        learner = Learner(Store(tmp_path / "state"), running.scorer.model, running.scorer.config)
        learner.learn([delivered], label, user)
        running.scorer.refresh()

    first, second = post("One.\n"), post("Another matter, on another day.\n")
    assert causes(second) == ["forged", "forged"]
    teach(Label.HAM, first)
    assert causes(second) == ["score", "forged"]
    assert causes(post("Two.\n", "other.lists.test")) == ["forged", "forged"]
    assert causes(post("Two.\n", signer="evil.test"), FORGER) == ["forged", "forged"]
    borrowed = b"List-Id: <talk.lists.test>\r\n" + post("Two.\n", "other.lists.test")
    assert causes(borrowed, FORGER) == ["forged", "forged"]
    assert causes(post("Two.\n", signer="dept.lists.test"), FORGER) == ["forged", "forged"]
    assert causes(letter(), FORGER) == ["forged", "forged"]
    teach(Label.HAM, other := post("Quite another post. " * 60), "dave@example.test")
    assert causes(second) == ["score", "score"]
    teach(Label.FORGET, first)
    teach(Label.FORGET, other, "dave@example.test")
    assert causes(second) == ["forged", "forged"]


def test_a_wanted_newsletter_earns_no_right_to_forge(site, tmp_path):
    running, list_id = site(), "List-Id: <news.evil.test>\n"
    news = letter("news@evil.test", list_id)
    delivered = rewrite(news, running.judge(news, sender="news@evil.test"))
    learner = Learner(Store(tmp_path / "state"), running.scorer.model, running.scorer.config)
    learner.learn([delivered], Label.HAM, "bob@example.test")
    running.scorer.refresh()
    assert running.judge(letter(more=list_id), sender="news@evil.test").cause == "forged"


def test_a_silent_outside_sender_or_list_is_unknown_too(site):
    judge = site(f'{QUICK}{LOCAL}reject_forged = true\noutside_senders = ["shop.slow.test"]').judge
    assert facts(judge(DIRECTOR, SHOP, "a@shop.slow.test")) == {"AUTH_NONE"}
    assert judge(DIRECTOR, SHOP, "a@other.slow.test").action == "reject"
    verdict = judge(post("One.\n", "talk.slow.test", "slow.test"), LIST, "a@slow.test")
    assert verdict.action == "tag" and "LIST_UNSURE" in facts(verdict)


def test_a_list_that_nobody_has_rescued_yet_is_only_tagged(site):
    verdict = site("reject_forged = true").judge(post("One.\n"), LIST, "talk@lists.test")
    assert (verdict.action, verdict.cause) == ("tag", "forged")


def test_stored_mail_has_the_findings_that_the_daemon_saw(site, unbound):
    running = site('dns_lists = "recommended"')
    verdict = running.judge(post("One.\n"), "192.0.2.5", helo="pc")
    asked = len(unbound.queries())
    _, stored = running.scorer.config.examine(read_mail(rewrite(post("One.\n"), verdict)))
    assert [fact for fact, _ in stored] == [fact for fact, _ in verdict.findings]
    assert len(stored) > 5 and len(unbound.queries()) == asked


def test_a_verified_brand_is_not_taken_for_its_impersonator(site):
    raw = letter("PayPal <service@paypal.com>", text="https://survey.example.net/a\n")
    for client, is_suspect in ((BANK, False), (FORGER, True)):
        reasons = site().judge(raw, client, "service@paypal.com").reasons
        assert ("FROM_BRAND_UNPROVEN" in [reason.name for reason in reasons]) == is_suspect


def test_text_from_dns_or_the_sender_does_not_reach_the_header(site):
    raw = letter(more="List-Id: <a)b\x01.test>\nDKIM-Signature: v=1; d=a(b;c.test; s=x\n")
    verdict = site().judge(raw, "192.0.2.30", 'a@b; dkim=pass (".test', helo="a;b(")
    assert "REVERSE_DNS_WRONG" in facts(verdict)
    assert "Flag" not in verdict.stamp.value and "pass" not in verdict.stamp.value
    assert verdict.stamp.value.count("(") == verdict.stamp.value.count(")")


VERIFIED = b"Authentication-Results: mx.example.test; dkim=pass header.d=bank.test\r\n"


def test_a_verifier_under_our_name_keeps_its_say_and_its_header(site):
    raw = VERIFIED + VERIFIED.replace(b"dkim=", b"spf=pass; dkim=") + letter()
    trusting = site('trusted_verifiers = ["mx.example.test"]\nallow = ["bank.test"]').judge(raw)
    assert trusting.cause == "allow-list" and "DMARC_FAIL" not in facts(trusting)
    assert rewrite(raw, trusting).endswith(VERIFIED + letter())
    assert rewrite(raw, trusting).count(b"Authentication-Results") == 2
    doubting = site('allow = ["bank.test"]').judge(raw)
    assert doubting.cause == "forged" and b"dkim=pass" not in rewrite(raw, doubting)
