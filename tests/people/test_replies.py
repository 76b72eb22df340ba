"""Replies, correspondents and bounces, through the pipeline."""

import quopri

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.checks.people.sent_mail import header_block, sent_mail
from milter.checks.people.threads import answered_ids, own_id, quoted_ids
from milter.pipeline.checking import LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action
from spam_model.findings import Fact, Finding
from spam_model.reading import read_mail
from tests.people.site import (
    ANN,
    BOB,
    FAILING,
    ID,
    STRANGER,
    SUPPLIER,
    VERIFIED,
    answer,
    enquiry,
    names,
    pitch,
)

REPLY, KNOWN, COLLEAGUE = {"REPLY_TO_US"}, {"CORRESPONDENT"}, {"KNOWN_TO_COLLEAGUE"}
LIST = "talk@club.test"
POST = f"List-Id: <talk.club.test>\nList-Post: <mailto:{LIST}>\n"


def with_file(name):
    head, _, text = answer().partition(b"\n\n")
    return (
        b'%b\nContent-Type: multipart/mixed; boundary="b"\n\n--b\n\n%b\n--b\n'
        b'Content-Type: application/octet-stream; name="%b"\n\nMZ\n--b--\n' % (head, text, name)
    )


def bounce(quoted=ID, encode=bytes):
    return (
        b"From: MAILER-DAEMON@far.test\nSubject: Undelivered\nMessage-ID: <dsn@far.test>\n"
        b'Content-Type: multipart/report; report-type=delivery-status; boundary="b"\n\n'
        b"--b\n\nNo such user.\n--b\nContent-Type: text/rfc822-headers\n\n%b\n--b--\n"
        % encode(f"From: {ANN}\n{quoted and 'Message-Id:'} {quoted}\n".encode())
    )


def test_a_reply_passes_whatever_it_says(site):
    assert site.receive(answer()).action is Action.REJECT
    site.send()
    verdict = site.receive(answer())
    assert verdict.action is Action.ACCEPT and "REPLY_TO_US" in names(verdict)
    assert sum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)


@pytest.mark.parametrize(
    "thread",
    [
        f"References: <older@x.test>\n {ID}\n <newer@supplier.test>\n",
        f"In-Reply-To: {ID.upper()} (Ann's message of Monday)\n",
        f"In-Reply-To: {ID[1:-1]}\n",
        f"In-Reply-To: {ID[:9]}\n {ID[9:]}\n",
        f"References: {'<older@x.test> ' * 900}{ID}\n",
    ],
)
def test_the_ways_to_name_a_message(site, thread):
    site.send()
    assert site.facts(pitch(thread)) == REPLY


def test_spellings_of_an_address_count_as_one(site):
    site.send(to=["Sales+web@Supplier.TEST"], sender="Ann+orders@example.test")
    assert site.facts(answer(author=f"Sales <{SUPPLIER}>"), "ANN+x@Example.Test") == REPLY


@pytest.mark.parametrize(
    ("raw", "to", "found"),
    [
        (answer(author="joe@supplier.test"), ANN, ()),
        (answer(author=f"{SUPPLIER}, x@evil.test"), ANN, ()),
        (answer(f"From: {SUPPLIER}\n", "x@evil.test"), ANN, ()),
        (answer(author=f'"{SUPPLIER}" <x@evil.test>'), ANN, ()),
        (answer(message_id="<other@example.test>"), ANN, ()),
        (answer(), BOB, ()),
        (answer(), STRANGER, ()),
        (answer(), ANN, FAILING),
        (with_file(b"Invoice.pdf.exe"), ANN, ()),
    ],
)
def test_what_is_no_reply_scores_as_before(site, raw, to, found):
    before = site.receive(raw, to, found=found)
    site.send()
    assert site.receive(raw, to, found=found) == before


def test_a_document_is_no_program(site):
    site.send()
    assert site.facts(with_file(b"Quote.xlsx")) == REPLY


def test_the_pass_lasts_30_days_and_a_correspondent_a_year(site, wait):
    site.send()
    wait(days=30)
    assert site.facts(answer(), found=VERIFIED) == REPLY | KNOWN
    wait(days=1)
    assert site.facts(answer(), found=VERIFIED) == KNOWN
    wait(days=335)
    assert site.facts(answer(), found=VERIFIED) == set()


def test_a_reply_passes_under_the_users_own_threshold(new_site):
    site = new_site(f'[users."{ANN}"]\ntag_at = 1\nreject_at = 2')
    site.send()
    assert site.receive(answer()).action is Action.ACCEPT


def test_correspondents_count_for_their_user_and_less_for_colleagues(site):
    before = site.receive(pitch(), found=VERIFIED).score
    site.send()
    scores = [site.receive(pitch(), to, found=VERIFIED).score for to in (ANN, BOB, STRANGER)]
    assert [before - score for score in scores] == pytest.approx([8, 3, 0])
    assert site.facts(pitch()) == set()
    assert site.facts(with_file(b"a.js"), found=VERIFIED) == set()


def test_the_record_names_only_what_holds_for_every_recipient(site):
    site.send()
    assert site.facts(answer(), ANN, STRANGER) == set()


def test_a_login_and_its_other_addresses(site):
    raw = enquiry("Reply-To: orders@example.test\n", "info@example.test")
    site.send(raw, login="asmith")
    expected = {
        ANN: REPLY | KNOWN,
        "ann": REPLY | KNOWN,
        "asmith@example.test": REPLY | KNOWN,
        "info@example.test": REPLY | COLLEAGUE,
        "orders@example.test": REPLY | COLLEAGUE,
        "bob": set(),
    }
    assert {to: site.facts(answer(), to, found=VERIFIED) for to in expected} == expected


def test_a_login_with_no_domain_does_not_speak_for_its_namesakes(site):
    site.send(login="ann")
    assert site.facts(answer(), STRANGER, found=VERIFIED) == set()


def test_mail_from_sendmail_belongs_to_its_author(site):
    site.send(login="", sender="www-data@host.test")
    assert site.facts(answer(), found=VERIFIED) == REPLY | KNOWN


def test_a_note_to_oneself_vouches_for_no_forger(site):
    site.send(to=[ANN])
    assert site.facts(answer(author=ANN), found=VERIFIED) == set()


@pytest.mark.parametrize(
    "sent",
    [
        {"raw": enquiry("Auto-Submitted: auto-replied (vacation)\n")},
        {"raw": enquiry("Precedence: bulk\n")},
        {"raw": enquiry("X-Autoreply: yes\n")},
        {"raw": enquiry(subject="=?utf-8?q?R=C3=A9ponse_automatique_=3A?= bonjour")},
        {"raw": enquiry("Content-Type: multipart/report; report-type=disposition-notification\n")},
        {"raw": enquiry("X-PHP-Originating-Script: 33:form.php\n"), "login": ""},
        {"raw": enquiry(f"Resent-From: {ANN}\n")},
        {"raw": enquiry(f"X-Sieve-Redirected-From: {ANN}\n"), "login": ""},
        {"sender": ""},
    ],
)
def test_automatic_mail_makes_nothing(site, sent):
    site.send(**sent)
    assert site.facts(answer(), found=VERIFIED) == set()


@pytest.mark.parametrize(
    "raw",
    [
        enquiry("Auto-Submitted: no\n"),
        enquiry("X-PHP-Originating-Script: 33:rcube.php\nUser-Agent: Roundcube Webmail\n"),
        enquiry(subject="Re: Fwd: hinges"),
        enquiry(subject="Automatic doors: a price"),
    ],
)
def test_what_only_looks_automatic(site, raw):
    site.send(raw)
    assert site.facts(answer(), found=VERIFIED) == REPLY | KNOWN


@pytest.mark.parametrize("subject", ["Fwd: hinges", "FW: hinges", "WG: x", "[Fwd: x]", "TR : x"])
def test_a_forward_can_be_answered_and_makes_no_correspondent(site, subject):
    site.send(enquiry(subject=subject))
    assert site.facts(answer(), found=VERIFIED) == REPLY


@pytest.mark.parametrize("address", [LIST, "talk@lists.club.test", "talk@googlegroups.com"])
def test_a_post_earns_no_pass(site, address):
    vouched = (Finding(Fact.LIST_VERIFIED, "talk.club.test/mx.club.test"),)
    site.receive(enquiry(POST, "joe@far.test", message_id="<1@far.test>"), BOB, found=vouched)
    site.send(to=[address, SUPPLIER])
    assert site.facts(answer(author=address), found=VERIFIED) == set()
    assert site.facts(answer(), found=VERIFIED) == KNOWN


@pytest.mark.parametrize(
    "seen", [enquiry(POST), enquiry("List-Id: <talk.club.test>\n"), answer(POST, "joe@far.test")]
)
def test_a_first_post_loses_its_pass_when_the_list_spreads_it(site, seen):
    site.send(to=[LIST, SUPPLIER])
    site.receive(seen, BOB)
    assert site.facts(answer()) == site.facts(answer(author=LIST)) == set()


@pytest.mark.parametrize(
    ("to", "sender", "found", "is_believed"),
    [
        (ANN, "x@far.test", (), True),
        (ANN, "bounces@supplier.test", (Finding(Fact.AUTH_NONE),), True),
        (BOB, "x@far.test", (), False),
        (ANN, "x@evil.test", (Finding(Fact.AUTH_NONE),), False),
        (ANN, "bounces@supplier.test", FAILING, False),
        (ANN, "x@evil.test", (*VERIFIED, Finding(Fact.LIST_VERIFIED, "a.test/evil.test")), False),
    ],
)
def test_a_post_that_the_lists_domain_does_not_vouch_for(site, to, sender, found, is_believed):
    post = enquiry(f"List-Post: <mailto:{SUPPLIER}>\n", "x@far.test", message_id="<1@far.test>")
    assert not site.receive(post, to, sender=sender, found=found).is_spam
    site.send()
    assert site.facts(answer(), found=VERIFIED) == (KNOWN if is_believed else REPLY | KNOWN)


def test_spam_cannot_declare_a_supplier_to_be_a_list(site):
    site.receive(pitch(f"List-Post: <mailto:{SUPPLIER}>\n", "x@evil.test"))
    site.send()
    assert site.facts(answer()) == REPLY


def test_what_was_found_for_an_alias_holds_at_delivery(site):
    envelope = Envelope("delivery", recipients=[BOB], findings=(Finding(Fact.REPLY_TO_US),))
    verdict = site.pipeline.decide(read_mail(answer()), envelope, LookedUp())
    assert verdict.action is Action.ACCEPT


def test_a_bounce_of_mail_that_we_never_sent(new_site):
    site, long_id = new_site("sees_all_outgoing = true"), f"<a=b{'c' * 90}@example.test>"
    assert site.facts(bounce(), sender="") == {"BOUNCE_NOT_OURS"}
    assert site.facts(bounce(), "SRS0=ab=cd=far.test=joe@example.test", sender="") == set()
    assert site.facts(bounce(""), sender="") == site.facts(answer()) == set()
    site.send(enquiry("Precedence: bulk\n"))
    site.send(enquiry(message_id=long_id))
    assert site.facts(bounce(), sender="") == set()
    assert site.facts(bounce(long_id, quopri.encodestring), sender="") == set()


def test_bounces_are_left_alone_by_default(site):
    assert site.facts(bounce(), sender="") == set()


FIELDS = st.sampled_from(
    [b"From", b"Reply-To", b"Subject", b"Message-ID", b"References", b"In-Reply-To", b"List-Post"]
)
PIECES = st.sampled_from([b"<", b">", b"@", b" ", b"\n ", b"a", b"\xff", b"\0", b"=?x?b?", b"+"])


@given(st.lists(st.tuples(FIELDS, st.lists(PIECES).map(b"".join))), st.text(), st.lists(st.text()))
def test_any_headers_give_names_and_ids_with_no_space(fields, login, to):
    raw = b"".join(b"%b: %b\n" % field for field in fields)
    sent = sent_mail(header_block(raw), Envelope("milter", recipients=to, login=login))
    assert sent.writers <= sent.answered_at and sent.answered_at.isdisjoint(sent.recipients)
    mail = read_mail(raw + b"\n" + raw)
    assert not any(" " in each for each in {own_id(mail), *answered_ids(mail), *quoted_ids(mail)})
