"""A message that we marked has the features that it had when it arrived."""

from copy import deepcopy
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.pipeline.headers import rewrite
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.features.extraction import extract
from spam_model.model.score import Reason
from spam_model.reading import read_mail
from spam_model.reading.marks import unmarked

TAGS = [
    "[BULK]",
    "JUNK?",
    "Advertisement",
    "Not for us:",
    "SPAM:",
    "[SPAM] (filter)",
    "*** S P A M ***",
    "(.*)+\\",
    "=?utf-8?q?=E2=9A=A0?=",
]
SUBJECTS = [
    b"Subject: Cheap watches\n",
    b"Subject: Re: your order\n",
    b"Subject: a b c\n",
    b"Subject: SPAM: marked by another filter\n",
    b"Subject: =?utf-8?b?R8O8bnN0aWdl?=\n =?utf-8?q?_Uhren?=\n",
    b"Subject: G\xfcnstige Uhren f\xfcr Sie\n",
    b"Subject:\n  folded at once\n",
    b"Subject:\nSubject: the second one\n",
    b"Subject: " + b"many words %d " * 300 % tuple(range(300)) + b"\n",
    b"",
]


def delivered(raw, tag):
    reasons = [Reason(f"LINKS_SHARED_{letter}", 1.5, "") for letter in "ABCDEFG"]
    verdict = Verdict(Action.TAG, Cause.SCORE, 7.5, 0.9, 5.0, reasons, subject_tag=tag)
    return rewrite(raw, verdict, b"Received: from a by b (postsift); 4 Jan 2027 10:00:00 +0000\n")


def features(mail):
    return [block.tolist() for block in extract(mail).hashes()]


def read(tag, subject="Hello", body="Hello"):
    return unmarked(read_mail(f"Subject: {subject}\n\n{body}".encode()), tag)


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("subject", SUBJECTS, ids=range(len(SUBJECTS)))
def test_delivery_changes_no_feature(tag, subject):
    raw = b"From: desk@example.com\n%bTo: bob@example.org\n\nLook at these.\n" % subject
    mail = read_mail(delivered(raw, tag))
    before = deepcopy(mail)
    assert features(unmarked(mail, tag)) == features(read_mail(raw))
    assert mail == before


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize(
    "form",
    ["Re: {}Watches", "AW: Fwd: {0}Re: {0}Watches", "[club] {}Watches", "Out of office: {}Watches"],
)
def test_a_reply_loses_the_tag(tag, form):
    assert read(tag, form.format(f"{tag} ")).subject == form.format("")


def test_a_reply_that_encodes_the_whole_subject_loses_the_tag():
    assert read("JUNK?", "=?utf-8?q?Re=3A_JUNK=3F_Gr=C3=BC=C3=9Fe?=").subject == "Re: Grüße"


@pytest.mark.parametrize("tag", TAGS[:7])
@pytest.mark.parametrize("way", ["attached", "inline", "quoted", "table"])
def test_a_forward_loses_the_tag(tag, way):
    def forward(mark):
        mail, earlier = EmailMessage(), EmailMessage()
        mail["Subject"], earlier["Subject"] = f"Fwd: {mark}Watches", f"{mark}Watches"
        earlier.set_content("Look at these.")
        if way == "table":
            mail.set_content(f"<table><tr><th>Betreff:<td>Re: {mark}Watches</table>", "html")
        elif way == "attached":
            mail.set_content("Is this real?")
            mail.add_attachment(earlier)
        else:
            quote = "> " * (way == "quoted")
            mail.set_content(f"Is this real?\n\n{quote}Subject: {mark}Watches\n{quote}Look.")
        return read_mail(mail.as_bytes())

    marked, plain = unmarked(forward(f"{tag} "), tag), forward("")
    assert (marked.subject, marked.text) == (plain.subject, plain.text)


@pytest.mark.parametrize("quote", ["", "> "])
def test_our_headers_are_left_out_where_the_text_quotes_them(quote):
    head = delivered(b"\n", None).decode().splitlines()[1:-1]
    assert len(head) > 5
    body = "".join(f"{quote}{line}\n" for line in ["It bounced:", *head, "To: bob"])
    assert read(None, body=body).text.replace(">", "").split() == ["It", "bounced:", "To:", "bob"]


def test_a_pitch_cannot_hide_behind_the_name_of_our_header():
    body = "X-Spam-Status: claim your prize\nX-Spam-Flag: YESTERDAY you won"
    assert read(None, body=body).text == body


@pytest.mark.parametrize(
    "subject", ["Our Bulk order", "bulk order", "Bulky waste", "Re: Bulk-buying", "Buy in Bulk"]
)
def test_a_tag_that_is_a_word_stays_where_the_sender_wrote_it(subject):
    body = "Bulk orders ship on Monday.\n\nBulk rates apply. Note: Bulk is cheaper."
    mail = read("Bulk", subject, body)
    assert (mail.subject, mail.text) == (subject, body)


def test_the_plain_form_loses_the_tag_too():
    mail = EmailMessage()
    mail["Subject"] = "[BULK] Watches"
    mail.set_content(
        "These quite different words appear only within this plain version, never shown elsewhere"
    )
    mail.add_alternative("<p>Look at our many fine watches today</p>", "html")
    assert unmarked(read_mail(mail.as_bytes()), "[BULK]").other_form.subject == "Watches"


@given(
    st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1, max_size=12),
    st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=40),
)
def test_any_tag_on_any_subject(tag, subject):
    tag = tag.strip() or "x"
    raw = f"From: desk@example.com\nSubject: {subject}\n\nLook at these.\n".encode()
    marked = unmarked(read_mail(delivered(raw, tag)), tag)
    assert marked.subject == unmarked(read_mail(raw), tag).subject
