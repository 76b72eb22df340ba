"""What a user's junked and rescued mail says about further mail from the same sender."""

import pickle
import time
from functools import partial
from itertools import count

import pytest

from spam_model.findings import Fact, Finding
from spam_model.learning.learner import Label, Learner
from spam_model.learning.site_config import SiteConfig
from spam_model.learning.snapshot import Snapshot
from spam_model.reading import read_mail
from tests.support.store import changes_in

BOB, ALICE, SHOP = "bob@example.test", "alice@example.test", "news@shop.example"
FAILS, UNKNOWN, VERIFIED = LEVELS = [
    (Finding(fact),) for fact in (Fact.DMARC_FAIL, Fact.AUTH_NONE, Fact.DKIM_PASS)
]
ONE_WAY = "List-Id: News <news.shop.example>\n"
TALK = "List-Id: <talk.club.example>\nList-Post: <mailto:talk@club.example>\n"
POSTERS = ["ann@a.example", "ben@b.example", "cat@c.example"]
NUMBERS = count()


def message(author=SHOP, headers=""):
    number = next(NUMBERS)
    return f"From: {author}\n{headers}Message-ID: <{number}@x>\n\nIssue {number}\n".encode()


def vouched(name, domain, author=UNKNOWN):
    return (*author, Finding(Fact.LIST_VERIFIED, f"{name}/{domain}"))


class Site:
    def __init__(self, store, model):
        self.store, self.model, self.snapshot = store, model, Snapshot()

    def teach(self, label, authors, headers="", findings=UNKNOWN, user=BOB):
        raws = [message(author, headers) for author in authors]
        config = SiteConfig([BOB], check=lambda _: findings)
        Learner(self.store, self.model, config).learn(raws, Label(label), user)
        return raws

    def choice(self, author=SHOP, headers="", findings=UNKNOWN, user=BOB):
        """By a snapshot that has followed each change, which must agree with a new one."""
        changes = partial(changes_in, self.store)
        self.snapshot = self.snapshot.after(changes("", self.snapshot.position))
        mail = read_mail(message(author, headers))
        followed, new = (
            snapshot.choices.of(mail, findings, [user])[0]
            for snapshot in (self.snapshot, Snapshot().after(changes("")))
        )
        assert (followed and followed.detail) == (new and new.detail)
        return followed

    def verdict(self, *arguments, **options):
        choice = self.choice(*arguments, **options)
        return choice and ("tag" if choice.spam else "pass")


@pytest.fixture
def site(store, starter_model):
    return Site(store, starter_model)


def test_the_third_junked_message_blocks_for_that_user_alone_though_trusted(site):
    site.teach("spam", [SHOP] * 2)
    site.teach("spam", [SHOP], user=ALICE)
    assert site.verdict() is None
    site.teach("spam", [f"Shop <{SHOP.upper()}>"])
    assert site.choice().detail == "3 messages from news@shop.example were junked"
    assert site.verdict("other@shop.example") is None
    users = [ALICE, "Bob+shop@Example.test", None, "bob", "bob@other.test"]
    choices = pickle.loads(pickle.dumps(site.snapshot.choices))
    found = choices.of(read_mail(message()), (), users)
    assert [bool(each) for each in found] == [False, True, False, False, False]


def test_the_administrator_makes_no_choice(site):
    site.teach("spam", [SHOP] * 3, user=None)
    assert site.verdict() is site.verdict(user=None) is site.verdict(user="") is None


def test_a_login_is_that_name_in_any_domain_and_a_message_counts_once(site, learner):
    learner.learn(site.teach("spam", [SHOP] * 2, user="bob"), Label.SPAM, BOB)
    assert site.verdict() is None
    site.teach("spam", [SHOP])
    assert (site.verdict(), site.verdict(user="bob@other.test")) == ("tag", None)


def test_a_rescue_or_forgetting_ends_a_block(site, learner):
    junked = site.teach("spam", [SHOP] * 3)
    assert site.verdict() == "tag"
    rescued = site.teach("ham", [SHOP], findings=FAILS)
    assert site.verdict() is None
    learner.forget(rescued)
    assert site.verdict() == "tag"
    learner.forget(junked[:1])
    assert site.verdict() is None


@pytest.mark.parametrize("level", range(3))
def test_junked_mail_counts_against_its_own_level_and_lower(site, level):
    site.teach("spam", [SHOP] * 3, findings=LEVELS[level])
    assert [bool(site.choice(findings=each)) for each in LEVELS] == [n <= level for n in range(3)]


def test_only_a_verified_rescue_passes_and_only_verified_mail(site):
    site.teach("ham", [SHOP])
    assert site.verdict(findings=VERIFIED) is None
    site.teach("ham", [SHOP], findings=VERIFIED)
    site.teach("spam", [SHOP] * 3, findings=FAILS)
    site.teach("spam", [SHOP] * 3)
    assert [site.verdict(findings=each) for each in LEVELS] == [None, None, "pass"]
    assert site.choice(findings=VERIFIED).detail == "a message from news@shop.example was rescued"
    site.teach("spam", [SHOP], findings=VERIFIED)
    assert site.verdict(findings=VERIFIED) is None


@pytest.mark.parametrize("headers", [ONE_WAY, f"{ONE_WAY}List-Post: NO (announcements)\n"])
def test_a_one_way_list_is_blocked_whatever_its_from(site, headers):
    site.teach("spam", ["a@shop.example", "a@shop.example", "b@shop.example"], headers)
    assert site.choice(SHOP, headers).sender == "list:news.shop.example"
    assert site.verdict() is None


@pytest.mark.parametrize(
    ("label", "genuine", "borrowed"),
    [
        ("spam", *(vouched("news.shop.example", by) for by in ("shop.example", "a.example"))),
        ("ham", VERIFIED, vouched("news.shop.example", "shop.example")),
        ("spam", VERIFIED, VERIFIED),
        ("ham", VERIFIED, VERIFIED),
    ],
)
def test_nobody_can_borrow_a_lists_name(site, label, genuine, borrowed):
    site.teach(label, ["a@shop.example"] * 3, ONE_WAY, genuine)
    assert site.choice(SHOP, ONE_WAY, genuine).spam == (label == "spam")
    for headers in (ONE_WAY, "List-Id: <news.shop.example@shop.example>\n"):
        assert site.verdict("ann@a.example", headers, borrowed) is None
    assert site.verdict(SHOP, ONE_WAY) is None


def test_a_rescued_list_passes_no_mail_that_fails(site):
    site.teach("ham", [SHOP], ONE_WAY, vouched("news.shop.example", "shop.example"))
    assert site.verdict(SHOP, ONE_WAY, vouched("news.shop.example", "shop.example", FAILS)) is None


def test_a_discussion_list_takes_three_authors(site):
    site.teach("spam", [POSTERS[0]] * 3 + [POSTERS[1]], TALK)
    assert [site.verdict(poster, TALK) for poster in POSTERS] == ["tag", None, None]
    site.teach("spam", POSTERS[2:], TALK)
    assert site.verdict("dan@d.example", TALK) == "tag"


@pytest.mark.parametrize(("days_apart", "verdict"), [(14, "tag"), (16, None)])
def test_junked_posts_add_up_only_within_thirty_days(site, monkeypatch, days_apart, verdict):
    start = time.time()
    for number, poster in enumerate(POSTERS):
        monkeypatch.setattr(time, "time", lambda n=number: start + n * days_apart * 86400)
        site.teach("spam", [poster], TALK)
    assert site.verdict("dan@d.example", TALK) == verdict


REWRITTEN = [
    lambda name: (f"{name} via Talk <talk@club.example>", f"{TALK}Reply-To: talk@club.example\n"),
    lambda name: (f"N{next(NUMBERS)} <talk@club.example>", f"{TALK}Reply-To: {name}@a.example\n"),
    lambda name: (
        f"{name} <notifications@club.example>",
        f"{TALK}Reply-To: reply+{next(NUMBERS)}@reply.club.example\n",
    ),
]


@pytest.mark.parametrize("post", REWRITTEN)
def test_posters_behind_a_lists_own_address_are_told_apart(site, post):
    findings = vouched("talk.club.example", "club.example", VERIFIED)

    def junk(*names):
        for author, headers in map(post, names):
            site.teach("spam", [author], headers, findings)
        return [site.verdict(*post(name), findings) for name in ("ann", "dan")]

    assert junk("ann", "ann", "ann") == ["tag", None]
    assert junk("ben", "cat") == ["tag", "tag"]


def test_posts_that_name_no_poster_block_nothing(site):
    site.teach("spam", ["talk@club.example"] * 3, TALK)
    assert site.verdict("talk@club.example", TALK) is None


def test_a_rescued_post_passes_its_verified_author_and_never_the_list(site):
    findings = vouched("talk.club.example", "club.example", VERIFIED)
    author, headers = REWRITTEN[0]("ann")
    site.teach("ham", [POSTERS[0], author], headers, findings)
    verdicts = [site.verdict(each, headers, findings) for each in (*POSTERS[:2], author)]
    assert verdicts == ["pass", None, None]
    assert site.verdict(POSTERS[1], "List-Id: <talk.club.example>\n", findings) is None


@pytest.mark.parametrize("author", ["", "no address", "a\x1b[2J@shop.example"])
def test_mail_with_no_usable_address_makes_no_choice(site, author):
    site.teach("spam", [author] * 3)
    choice = site.choice(author)
    assert choice is None or (choice.sender and choice.sender.isprintable())
