"""A correction helps only the mail that it is about."""

import random
from email import message_from_bytes, policy

import pytest

from spam_model.findings import Fact, Finding
from spam_model.learning.learner import Label
from spam_model.learning.site_config import SiteConfig
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from tests.learning.letters import NOTICE, PITCH, PRIZE, chatter, flagged, letter, missed

BANK, HOME = "alerts@lakeside.example", "https://www.lakeside.example/verify"
INVOICE = "Here is our invoice for last month. Let me know if you have any questions about it."
BANNER = (
    "CAUTION: This email originated from outside of the organization. Do not click links or open "
    "attachments unless you recognize the sender and know the content is safe."
)
BOB = "bob@example.test"


def alert(sender=BANK, link=HOME, header=b"", text=PRIZE, message_id="2"):
    text = text.format(name="Bob", link=link, number=7)
    return header + letter(text, "YOU HAVE WON!!!", sender, message_id)


@pytest.fixture(params=[None, BOB, "trusty@example.test"])
def lifted(request, learner, store, starter_model):
    """Whether a wanted correction lowers another message's score at all, with weights in play."""

    def after(wanted, arriving, facts=()):
        learner.learn([chatter(seed) for seed in range(5)], Label.SPAM, request.param)
        learner.learn([wanted], Label.HAM, request.param)
        config = SiteConfig(check=lambda _: tuple(Finding(Fact(fact)) for fact in facts))
        before = Scorer(starter_model, config=config).score(arriving).points
        now = Scorer(starter_model, store, config).score(arriving, user=BOB).points
        assert before >= SPAM_POINTS and (now < SPAM_POINTS or now >= before)
        return now < before

    return after


@pytest.mark.parametrize(
    "arriving",
    [
        alert(link=f"{HOME}?n=2"),
        alert(link="https://login.lakeside.example/"),
        alert(link="your branch"),
        alert(sender="notices@mail.lakeside.example"),
    ],
    ids=["page", "host", "no link", "address"],
)
def test_the_same_senders_next_message_is_lifted(lifted, arriving):
    assert lifted(alert(message_id="1"), arriving)


@pytest.mark.parametrize(
    "arriving",
    [
        alert(sender="alerts@lakeside-secure.example"),
        alert(sender="alerts@lakeside.example.evil.example"),
        alert(sender=""),
        alert(link="https://evil.example/verify"),
        alert(link="http://192.0.2.7/"),
        alert(link="https://www.lakeside.example@evil.example/"),
        alert(link=f"{HOME} or lakeside-help.com/login"),
        alert(link=f"{HOME}/1 " * 60 + "https://evil.example/"),
        alert(header=b"Reply-To: lakeside@gmail.com\n"),
        alert(header=f"List-Post: NO\nReply-To: {BANK}, help@evil.example\n".encode()),
        alert(sender=f"{BANK}, help@evil.example"),
        alert(link="lakeside-verify.com"),
        alert(link="lakeside.help@gmail.com"),
    ],
    ids=[
        "domain",
        "prefix",
        "none",
        "link",
        "ip",
        "user",
        "bare",
        "late link",
        "reply",
        "second reply",
        "second author",
        "bare host",
        "address",
    ],
)
def test_a_copy_from_elsewhere_or_that_leads_elsewhere_is_not(lifted, arriving):
    assert not lifted(alert(message_id="1"), arriving)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"DMARC_FAIL"}, False),
        ({"SPF_FAIL"}, False),
        ({"DKIM_FAIL"}, False),
        ({"SPF_FAIL", "DKIM_PASS"}, True),
    ],
)
def test_mail_that_fails_authentication_is_not_lifted(lifted, facts, expected):
    assert lifted(alert(), alert(), facts) == expected


@pytest.mark.parametrize(
    ("wanted", "arriving", "expected"),
    [
        ("ann@gmail.com", "ann@gmail.com", True),
        ("ann@gmail.com", "anne@gmail.com", False),
        ("ann@orange.fr", "anne@orange.fr", False),
        ("help@one.desk.example", "help@two.desk.example", False),
    ],
)
def test_strangers_who_share_a_service_are_not_one_sender(lifted, wanted, arriving, expected):
    assert lifted(alert(wanted, message_id="1"), alert(arriving)) == expected


@pytest.mark.parametrize(
    ("wanted", "arriving", "expected"),
    [
        ("click.mailer.example/1", "open.mailer.example/2", True),
        ("bit.ly/one", "bit.ly/one", True),
        ("bit.ly/one", "bit.ly/two", False),
        ("one.github.io/", "two.github.io/", False),
        ("s3.amazonaws.com/one/a", "s3.amazonaws.com/two/a", False),
        ("play.google.com/app", "docs.google.com/forms", False),
    ],
)
def test_strangers_pages_on_a_service_are_not_one_site(lifted, wanted, arriving, expected):
    one, other = (f"https://{place}" for place in (wanted, arriving))
    assert lifted(alert(link=one, message_id="1"), alert(link=other)) == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>Thank you", True),
        ('<button formaction="https://evil.example/">Go</button>', False),
        ('<meta http-equiv=refresh content="0; url=https://evil.example/">', False),
        ('<a href="mailto:help@evil.example">Write</a>', False),
        ('<!--[if mso]><a HREF = "h&#116;tps://evil.example/">Go</a><![endif]-->', False),
        ('<base href="https://evil.example/"><a href="#a">Go</a>', False),
        ('<img src="https://evil.example/code.png">', False),
    ],
    ids=["none", "button", "refresh", "mailto", "outlook", "base", "picture"],
)
def test_every_way_of_leading_elsewhere_counts(lifted, markup, expected):
    def page(extra, message_id):
        message = message_from_bytes(alert(message_id=message_id), policy=policy.default)
        message.add_alternative(f"{message.get_content()}<a href={HOME}>Go</a>{extra}", "html")
        return message.as_bytes()

    assert lifted(page("", "1"), page(markup, "2")) == expected


def test_a_reported_phishing_copy_is_not_about_its_original(learner, score):
    learner.learn([alert(message_id="1")], Label.HAM)
    learner.learn([alert(link="https://evil.example/", message_id="3")], Label.SPAM)
    assert score(alert()).points < SPAM_POINTS <= score(alert(link="https://a.example/")).points


def test_an_explanation_says_why_a_wanted_correction_is_no_help(learner, store):
    learner.learn([alert(message_id="1")], Label.HAM)
    score = Scorer.open(state=store).score(alert(link="https://evil.example/"), explain=True)
    assert any("somewhere new: evil.example" in reason.detail for reason in score.reasons)


@pytest.mark.parametrize(
    ("spam", "wanted"),
    [
        (f"{INVOICE} https://evil.example/a", INVOICE),
        (f"{BANNER}\n\nPlease see this https://evil.example/a", f"{BANNER}\n\nLunch tomorrow?"),
        ("Are you in today? https://aka.ms/o0ukef",) * 2,
    ],
    ids=["link", "banner", "signature"],
)
def test_stock_words_around_a_link_are_a_cover_note_too(learner, score, spam, wanted):
    learner.learn([letter(spam, sender="x@pills.example")], Label.SPAM)
    assert score(letter(wanted)).points < SPAM_POINTS


def test_the_weights_lift_the_senders_other_mail_too(lifted):
    shuffled = " ".join(random.Random(1).sample(PRIZE.split(), len(PRIZE.split())))
    assert lifted(alert(message_id="1"), alert(text=shuffled))


def test_a_new_link_past_what_is_stored_is_noticed(lifted):
    wanted = alert(text=PRIZE + "".join(f"{n} million dollars cash\n" for n in range(12_000)))
    assert not lifted(wanted, wanted + b"https://evil.example/\n")


def test_one_users_correction_of_a_forgery_opens_no_door_to_other_users(learner, score):
    forgery = alert(link="https://evil.example/")
    before = score(forgery, BOB)
    learner.learn([alert(message_id="1")], Label.HAM)
    learner.learn([forgery], Label.HAM, "carol@example.test")
    assert score(forgery, BOB) == before


def covered(text, sender, seed, kind="image/jpeg"):
    message = message_from_bytes(letter(text, "Hello", sender, seed), policy=policy.default)
    if kind:
        message.add_attachment(random.Random(seed).randbytes(3000), *kind.split("/"), filename="a")
    return message.as_bytes()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Please see the attached.", "image/jpeg"),
        ("Are you at your desk today?\n\nSent from my phone", None),
        (f"Here is the paper that we spoke of. Tell me if anything is unclear.\n{NOTICE}", "a/pdf"),
    ],
)
@pytest.mark.parametrize("wrong_tags", [0, 3])
def test_spam_under_a_stock_line_says_nothing_of_other_mail(learner, score, text, kind, wrong_tags):
    learner.learn([flagged(variant) for variant in range(wrong_tags)], Label.HAM)
    spam, wanted = covered(text, "x@pills.example", 1, kind), covered(text, BANK, 2, kind)
    before = score(wanted)
    learner.learn([spam], Label.SPAM)
    assert score(wanted) == before
    assert score(spam).points >= SPAM_POINTS
    assert score(covered(text, "x@pills.example", 3, kind)).points >= SPAM_POINTS


def test_the_same_file_or_link_under_a_stock_line_is_the_same_spam(learner, score):
    def pair(sender):
        link = "Please have a look at this: https://share.example/f/77"
        return covered("Please see the attached.", sender, 1), covered(link, sender, 2, None)

    learner.learn(pair("x@pills.example"), Label.SPAM)
    crlf = [raw.replace(b"\n", b"\r\n") for raw in pair("y@other.example")]
    assert all(score(raw).points >= SPAM_POINTS for raw in crlf)
    assert score(pair(BANK)[1].replace(b"f/77", b"f/88")).points < SPAM_POINTS


def test_a_whole_pitch_is_the_same_spam_from_any_sender(learner, score):
    learner.learn([missed()], Label.SPAM)
    text = PITCH.format(name="Ann", link="https://new.example/", number=3)
    assert score(letter(text, "Rota", "y@other.example")).points >= SPAM_POINTS
