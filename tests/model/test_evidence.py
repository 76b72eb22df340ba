import pytest

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import extract
from spam_model.findings import Fact, Finding
from spam_model.reading import read_mail, read_text
from tests.support.hostile import fill

PROSE = "<p>Here are the notes that you asked for, with the figures for the third quarter.</p>" * 3
FILLER = fill("<i hidden>#</i>", 1_000_000)


def evidence(body=PROSE, facts=(), limits=(), **headers):
    fields = {"From": "desk@example.com", "To": "bob@example.org", "Content_Type": "text/html"}
    head = "".join(f"{k.replace('_', '-')}: {v}\n" for k, v in (fields | headers).items() if v)
    mail = read_mail(f"{head}\n{body}".encode())
    mail.limits.update(limits)
    return set(extract(mail, tuple(Finding(Fact(fact)) for fact in facts)).evidence)


def link(url, text="here"):
    return f'{PROSE}<a href="{url}">{text}</a>'


SIGNED = {"DKIM_Signature": "v=1; d=example.com; b=x"}
NEWSLETTER = {**SIGNED, "List_Unsubscribe": "<https://example.com/leave>"}
CASES = {
    "DKIM_NAMES_FROM": {"DKIM_Signature": "v=1; s=a;\n d=mail.example.com; b=x"},
    "LINK_TO_FROM": {"body": link("https://www.example.com/a")},
    "ONE_CLICK_UNSUBSCRIBE": {"List_Unsubscribe_Post": "List-Unsubscribe=One-Click"},
    "IN_THREAD": {"In_Reply_To": "<a@example.org>"},
    "DELIVERY_REPORT": {"From": "MAILER-DAEMON"},
    "NAME_FITS_DOMAIN": {"From": "Example Shop <desk@example.com>"},
    "LINKS_FOREIGN": {"body": link("https://example.net/")},
    "LINKS_SHARED": {"body": link("http://192.0.2.1/")},
    "LINKS_SHARED_LURE": {"body": link("https://bit.ly/x")},
    "LINKS_CHEAP_DOMAIN": {"body": link("https://example.top/")},
    "LINKS_ONE_TARGET": {"body": link("https://example.net/") * 3},
    "LINK_TEXT_MISLEADS": {"body": link("https://example.net/", "www.example.org")},
    "LINK_HIDES_HOST": {"body": link("https://example.com@example.net/")},
    "LINK_NAMES_RECIPIENT": {"body": link("https://example.net/#bob@example.org")},
    "FROM_NO_DOMAIN": {"From": "desk@nowhere"},
    "FROM_SHARED": {"From": "desk@x.firebaseapp.com"},
    "FROM_CHEAP_DOMAIN": {"From": "desk@example.xyz"},
    "FROM_RANDOM": {"From": "xkqzvbn@example.com"},
    "FROM_FREE_MAIL": {"From": "desk@gmail.com"},
    "FROM_MALFORMED": {"From": "Desk, _ <desk@example.com>"},
    "FROM_BRAND_UNPROVEN": {"From": "desk@paypal.com", "body": link("https://example.net/")},
    "NAME_BORROWS_BRAND": {"From": "PayPal Service <desk@example.com>"},
    "NAME_OTHER_DOMAIN": {"From": '"help@bank.org" <desk@example.com>'},
    "NAME_DECORATED": {"From": "🎁 Desk <desk@example.com>"},
    "TO_NO_ADDRESS": {"To": "undisclosed-recipients:;"},
    "REPLY_TO_FREE_MAIL": {"Reply_To": "other@gmail.com"},
    "REPLY_TO_FOREIGN": {"Reply_To": "other@example.net"},
    "SUBJECT_NAMES_RECIPIENT": {"Subject": "For Bob@example.org"},
    "TEXT_GREETS_ADDRESS": {"body": f"Dear bob@example.org {PROSE}"},
    "SUBJECT_FALSE_REPLY": {"Subject": "Re: notes"},
    "HIGH_PRIORITY": {"X_Priority": "1 (Highest)"},
    "IMAGES_NO_TEXT": {"body": '<a href="https://example.net/"><img src="cid:a"></a>'},
    "IMAGES_BORROWED": {"body": f'{PROSE}<img src="https://i.imgur.com/a.png">'},
    "ATTACHMENT_RISKY": {"Content_Type": 'application/octet-stream; name="a.pdf.EXE"'},
    "ATTACHMENT_NO_TEXT": {"Content_Type": 'application/pdf; name="a.pdf"'},
    "HIDDEN_TEXT": {"body": f'{PROSE}<div style="display:none">{"rhubarb compost " * 50}</div>'},
    "SPACED_LETTERS": {"body": f"{PROSE} F R E E  M O N E Y  f o r  e v e r y o n e"},
    "DISGUISED_WORDS": {"body": f"{PROSE} cоnfirm yоur pаsswоrd tоdаy"},
    "THROWAWAY_ENDING": {"From": "desk@example.icu"},
    "FROM_LOOKALIKE": {"From": "desk@paypa1.com"},
    "NAME_BRAND_UNCONFIRMED": {"From": "PayPal <desk@paypal-europe.com>"},
    "NAME_ROLE_AT_FREE_MAIL": {"From": "Billing Department <desk@gmail.com>"},
    "NAME_RECIPIENT_DOMAIN": {"From": '"example.org IT" <desk@example.com>'},
    "LINK_LOOKALIKE": {"body": link("https://www.paypal.com.example.net/")},
    "LINK_RANDOM_DOMAIN": {"body": link("https://xkqzvbn.com/")},
    "TO_MISSING": {"To": None, "Message_ID": "<a@example.com>"},
    "TO_IS_SENDER": {"To": "Recipients <desk@example.com>"},
    "MESSAGE_ID_MALFORMED": {"Message_ID": "12345"},
    "TEXT_WALLET": {"body": f"{PROSE} Send bitcoin to bc1q{'x7' * 19}."},
    "TEXT_FREE_MAIL_CONTACT": {"body": f"{PROSE} Write to my.agent@gmail.com today."},
    "TEXT_MESSENGER_CONTACT": {"From": "jo@gmail.com", "body": f"{PROSE} WhatsApp: +1 555 0100 12"},
    "TYPESET_WORDS": {**NEWSLETTER, "body": link("https://example.com/", "𝗕𝗶𝗴 𝘀𝗮𝗹𝗲")},
    "LIMIT_SIZE": {"body": fill("line # ", 100_000)},
    "LIMIT_STRUCTURE": {"X_Filler": "a" * 70_000},
    "LIMIT_MARKUP": {"body": "<div>x " * 2000},
    "LIMIT_PADDING": {"body": PROSE + FILLER},
    "LIMIT_BLANK": {"body": FILLER},
    "LIMIT_COST": {"limits": ["cost"]},
    **{
        fact: {"facts": [fact]}
        for fact in ("DKIM_PASS", "SPF_PASS", "DMARC_PASS", "SPF_FAIL", "DMARC_FAIL")
    },
}


@pytest.mark.parametrize("name", EVIDENCE)
def test_each_piece_of_evidence_is_found(name):
    assert name in evidence(**CASES[name])


def test_plain_mail_and_bare_text_show_none():
    assert evidence() == set()
    assert extract(read_text("See you at https://example.net/cafe at noon")).evidence == []


def test_honest_look_alikes_are_not_held_against_the_sender():
    assert evidence(From="MAILER-DAEMON") == {"DELIVERY_REPORT"}
    assert evidence(From="PayPal <service@mail.paypal.de>") == {"NAME_FITS_DOMAIN"}
    assert evidence(From='"Doe, Jo" <jo@example.com>') == set()


def test_free_mail_cannot_vouch_for_itself():
    signed = evidence(From="desk@gmail.com", DKIM_Signature="d=gmail.com")
    assert "DKIM_NAMES_FROM" not in signed
