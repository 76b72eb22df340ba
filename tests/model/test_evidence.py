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
    "NAME_RECIPIENT_DOMAIN": {"From": '"example.org IT" <desk@fernhill.com>'},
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
    "LIMIT_MARKUP": {"body": "<div>x " * 3000},
    "LIMIT_PADDING": {"body": PROSE + FILLER},
    "LIMIT_BLANK": {"body": FILLER},
    "LIMIT_COST": {"limits": ["cost"]},
    **{fact: {"facts": [fact]} for fact in Fact if fact in EVIDENCE},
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


def against(**message):
    """The evidence that raises the score."""
    return {name for name in evidence(**message) if EVIDENCE[name].prior > 0}


def signed_by(domain):
    return {"DKIM_Signature": f"v=1; d={domain}; b=x"}


PLAIN = {"Content_Type": "text/plain"}
LOGO = '<a href="https://{}/"><img src="cid:logo"></a>'
TRACKED = "https://u1.ct.sendgrid.net/ls/click?upn="
WANTED = {
    "an owner in the private suffixes": {
        "From": "desk@freedesktop.org",
        "body": link("https://patchwork.freedesktop.org/1"),
    },
    "a link to such an owner": {"From": "jo@gmail.com", "body": link("https://www.iki.fi/")},
    "a domain from a private registry": {"From": "desk@fernhill.uk.com"},
    "a surname": {"From": "Anna Norton <anna@example.com>"},
    "a first name": {"From": "Chase <chase.miller@gmail.com>"},
    "a place": {"From": "Apple Valley Dental <desk@example.com>"},
    "an address as the name": {"From": '"jo@icloud.com" <jo@icloud.com>'},
    "a brand's other domain": {"From": "Facebook <notification@facebookmail.com>"},
    "a brand's mailing domain": {"From": "IKEA <hello@ikea-news.com>"},
    "a brand's branch": {"From": "Sparkasse Fernau <info@sparkasse-fernau.de>"},
    "a brand at its provider": {
        "From": "IKEA <a@qemailserver.com>",
        **signed_by("qemailserver.com"),
    },
    "a brand's tracked links": {
        "From": "desk@netflix.com",
        "body": link(TRACKED),
        **signed_by("sendgrid.net"),
    },
    **{
        f"a brand behind {address.partition('@')[2]}": {
            "From": f'"{name}" <{address}>',
            "body": link("https://www.paypal.com/activity"),
        }
        for name, address in (
            ("PayPal - service at paypal.com", "xkqzvbnwpf@simplelogin.co"),
            ("PayPal", "service_at_mail_paypal_com_k2x9_a1b2c3@privaterelay.appleid.com"),
            ("PayPal", "service_at_paypal.com_robin@duck.com"),
            ("PayPal", "shop+service=paypal.com@robin.anonaddy.com"),
        )
    },
    "a government's domain": {"From": "desk@usa.gov", "Reply_To": "help@usa.gov"},
    "a device": {"From": "NAS <admin@nas.local>", "body": link("http://192.168.1.20:5000/")},
    "cron": {"From": "root (Cron Daemon)", "To": "root", **PLAIN},
    "a server's log": {"From": "root@web1", "body": "Get https://deb.debian.org/x", **PLAIN},
    "a code under a logo": {"body": LOGO.format("example.com") + "Your sign-in code is 481 220"},
    "a code under a tracked logo": {
        "body": LOGO.format("u1.ct.sendgrid.net") + "Your sign-in code is 481220",
        **SIGNED,
    },
    "a newsletter": {
        "From": "🌿 Fernhill! <k2x9p4q7@example.com>",
        "Subject": "News for bob@example.org",
        "body": "".join(link(TRACKED + n, "www.example.net") for n in "123"),
        **NEWSLETTER,
    },
    "a newsletter's other domain": {"body": link("https://example.de/"), **NEWSLETTER},
    "a shared map": {"From": "jo@gmail.com", "body": link("https://maps.app.goo.gl/x")},
    "a project's pages": {"body": link("https://example.com/") + link("https://google.github.io/")},
    "a list's footer": {
        "List_Id": "<a.example.net>",
        "body": link("https://lists.example.net/mailman/listinfo/a"),
    },
}


@pytest.mark.parametrize("kind", WANTED)
def test_wanted_mail_shows_no_evidence_of_spam(kind):
    assert against(**WANTED[kind]) <= {"FROM_FREE_MAIL"}


@pytest.mark.parametrize("domain", ["usa.gov", "mail.example.com", "live.org", "web.dev", "me.edu"])
def test_a_free_mail_service_s_label_elsewhere_is_not_free_mail(domain):
    assert "FROM_FREE_MAIL" not in evidence(From=f"desk@{domain}")


@pytest.mark.parametrize(
    "message",
    [
        {"From": "website@example.org"},
        {"From": "info@example.org", "body": f"Email: visitor@gmail.com {PROSE}"},
        {"From": "no-reply@example.com", "body": f"Email: visitor@gmail.com {PROSE}"},
        {"From": "form@squarespace.info", **signed_by("squarespace.info")},
    ],
)
def test_a_contact_form_may_have_its_visitor_in_reply_to(message):
    assert against(Reply_To="visitor@gmail.com", **message) == {"REPLY_TO_FOREIGN"}


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ("FROM_LOOKALIKE", {"From": "a@paypal-secure-login.com"}),
        ("FROM_LOOKALIKE", {"From": "a@arnazon.com"}),
        ("FROM_LOOKALIKE", {"From": "a@nettflix.com"}),
        ("FROM_LOOKALIKE", {"From": "a@p\u0430ypal.com"}),
        ("NAME_BORROWS_BRAND", {"From": "PayPal <a@paypal-secure-login.com>"}),
        ("NAME_BORROWS_BRAND", {"From": "PayPal <a@paypal.top>"}),
        ("NAME_BORROWS_BRAND", {"From": "Norton Support <a@example.com>", **NEWSLETTER}),
        ("NAME_BORROWS_BRAND", {"From": "Apple <a@icloud.com>"}),
        ("NAME_BORROWS_BRAND", {"From": "Bank of America <a@example.com>"}),
        ("NAME_BORROWS_BRAND", {"From": "Crédit Agricole <a@example.com>"}),
        ("NAME_BORROWS_BRAND", {"From": "三井住友カード <a@example.com>"}),
        ("NAME_BORROWS_BRAND", {"From": "PayPal <a_at_example_com_x@simplelogin.co>"}),
        (
            "FROM_BRAND_UNPROVEN",
            {"From": "a_at_paypal_com_x@simplelogin.co", "body": link("https://example.net/")},
        ),
        ("LINKS_SHARED_LURE", {"From": "a@pages.dev", "body": link("https://x.pages.dev/")}),
        ("FROM_NO_DOMAIN", {"From": "root@nas.local", "body": link("https://example.net/")}),
        ("REPLY_TO_FREE_MAIL", {"From": "boss@example.org", "Reply_To": "boss@gmail.com"}),
        ("REPLY_TO_FREE_MAIL", {"Reply_To": "a@yahoo.co.jp", "body": "Write to a@yahoo.co.jp"}),
        ("IMAGES_NO_TEXT", {"body": LOGO.format("bit.ly") + "Your prize code is 481220", **SIGNED}),
        (
            "LINK_TEXT_MISLEADS",
            {"From": "PayPal <a@example.com>", "body": link(TRACKED, "paypal.com"), **NEWSLETTER},
        ),
        ("DISGUISED_WORDS", {"body": link("https://example.com/", "p\u0430ss " * 3), **NEWSLETTER}),
    ],
)
def test_no_exemption_covers_these(expected, message):
    assert expected in evidence(**message)


@pytest.mark.parametrize(
    "domain", ["visa-support.com", "amazon-accountants.co.uk", "goggle.com", "pineapple-login.com"]
)
def test_a_namesake_is_no_look_alike(domain):
    assert against(From=f"desk@{domain}") == set()


@pytest.mark.parametrize(
    ("host", "piece"),
    [
        ("example.shop", "FROM_CHEAP_DOMAIN"),
        ("x.web.app", "FROM_SHARED"),
        ("xkqzvbn.com", "FROM_RANDOM"),
    ],
)
def test_links_to_the_from_domain_do_not_count_it_again(host, piece):
    assert against(From=f"desk@{host}", body=link(f"https://{host}/")) == {piece}


@pytest.mark.parametrize(
    "rewritten",
    [
        "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fwww.example.com%2F&data=1",
        "https://urldefense.com/v3/__https://www.example.com/__;!!a!b$",
        "https://url.uk.m.mimecastprotect.com/s/AbC?domain=example.com",
    ],
)
def test_a_gateway_changes_nothing(rewritten):
    direct = evidence(link("https://www.example.com/", "www.example.com") * 3)
    assert evidence(link(rewritten, "www.example.com") * 3) == direct == {"LINK_TO_FROM"}


def test_a_gateway_that_hides_the_target_is_not_held_against_the_sender():
    hidden = link("https://protect-eu.mimecast.com/s/AbC", "www.paypal.com") * 3
    assert evidence(hidden, From="desk@paypal.com") == set()


@pytest.mark.parametrize(
    "lure",
    [
        "https://www.google.com/url?q=https%3A%2F%2Fx.pages.dev",
        "https://www.google.com/url?q=https://x.pages.dev&url=https://www.google.com",
        "https://www.google.com/amp/s/" + "www.google.com/amp/s/" * 9 + "x.pages.dev",
        "https://x.pages.dev/?url=https://google.com",
    ],
)
def test_a_redirect_does_not_hide_a_lure(lure):
    assert evidence(link(lure)) == evidence(link("https://x.pages.dev"))


SAFE_LINK = "https://a.safelinks.protection.outlook.com/?url="


@pytest.mark.parametrize(
    ("url", "contrived"),
    [
        (f"{SAFE_LINK}https://bit.ly/x&url=b", True),
        (f"{SAFE_LINK}https://bit.ly/x{'&a' * 50}", True),
        (f"{SAFE_LINK * 6}https://bit.ly/x", True),
        (f"{SAFE_LINK}htt", False),
        ("https://urldefense.com/v3/__https://example.net/cut-sho", False),
        ("https://protect-eu.mimecast.com/s/abc", False),
    ],
)
def test_a_gateways_link_counts_as_a_shortener_only_if_it_is_made_unreadable(url, contrived):
    assert ("LINKS_SHARED" in evidence(link(url))) == contrived


@pytest.mark.parametrize(
    ("label", "imitates"),
    [
        ("revolution-security", False),
        ("costcontrol-support", False),
        ("multicloud-security", False),
        ("amazonas-support", False),
        ("smartmobile-billing", False),
        ("securepaypallogin", True),
        ("mypaypal-support", True),
        ("wells-fargo-secure", True),
        ("x1-amazonaccount", True),
    ],
)
def test_a_brand_within_another_word_is_no_imitation(label, imitates):
    assert ("FROM_LOOKALIKE" in evidence(From=f"jo@{label}.com")) == imitates


def test_a_brand_is_found_in_a_name_without_spaces():
    assert "NAME_BORROWS_BRAND" in evidence(From="PayPalSupport <desk@example.com>")
    assert "NAME_BORROWS_BRAND" not in evidence(From="Amazonia <desk@example.com>")
