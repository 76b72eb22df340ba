import pytest

from milter.checks.local_domains import LocalDomains
from spam_model.learning.learner import Label, Learner
from spam_model.store.folder import Store
from tests.support.senders import FORGER, facts, letter

OWN = LocalDomains(["northwind.com", "acme.co.uk", "mail.miller.de", "xn--bcherei-n2a.de"])
CONFIG = """
dns = "off"
local_domains = ["northwind.com"]
protected_names = ["Ann Lee <ann.lee@gmail.com>", "José Núñez", "王小明", "Payroll"]
"""


LOOKALIKES = """
    n0rthwind.com northvvind.com north-wind.net nothwind.com northwinds.org nortwhind.com
    northwind.co northwind.cm northwind-com.net northwind.com.evil.net a.northwind-payroll.com
    xn--nrthwind-nbh.com xn--nrthwind-n4a.com acrne.co.uk rniller.de milller.de mliler.de
    bucherei.de
"""
NEIGHBOURS = """
    northwind.com news.northwind.com northwind.org northwind-traders.com southwind.com acne.co.uk
    acme.com muller.de miller.dk www.miller.de northwind.com.zendesk.com com
"""


@pytest.mark.parametrize("host", LOOKALIKES.split())
def test_a_look_alike_is_recognised(host):
    assert OWN.imitated_by(host)


@pytest.mark.parametrize("host", [*NEIGHBOURS.split(), ""])
def test_an_honest_neighbour_is_not(host):
    assert not OWN.imitated_by(host)


@pytest.mark.parametrize(
    ("author", "is_borrowed"),
    [
        ("Ann Lee <ceo.office@gmail.com>", True),
        ('"LEE, Ann" <a@evil.net>', True),
        ("Dr. Ann M. Lee (CEO) <a@evil.net>", True),
        ("AnnLee <a@evil.net>", True),
        ("Аnn 1ee <a@evil.net>", True),
        ("Jose Nunez <a@evil.net>", True),
        ("王 小明 <a@evil.net>", True),
        ("Payroll <a@evil.net>", True),
        ("Ann Lee via Dropbox <a@gmail.com>", True),
        ("Ann Lee via Dropbox <a@n0rthwind.com>", True),
        ("Ann Lee <ann.lee@gmail.com>", False),
        ("Ann Lee <ann@mail.northwind.com>", False),
        ('"Ann Lee (via Google Docs)" <drive-shares-noreply@google.com>', False),
        ("Ann Lee via Boards <no-reply@boards.net>", False),
        ("Ann Lee <notifications@github.com>", False),
        ("Ann Lee, Northwind Ltd <a@evil.net>", True),
        ("Ann Lee Northwind CEO <a@evil.net>", True),
        ("Ann Lee - urgent <a@evil.net>", True),
        ("Mary Ann Lee <a@evil.net>", False),
        ("Ann Lee-Jones <a@evil.net>", False),
        ("Anna Lee <a@evil.net>", False),
        ("Ann Leeson <a@evil.net>", False),
        ("Acme Payroll <a@evil.net>", False),
        ("a@evil.net", False),
    ],
)
def test_a_protected_name_over_a_strangers_address(site, author, is_borrowed):
    assert ("PROTECTED_NAME" in facts(site(CONFIG).judge(letter(author)))) == is_borrowed


@pytest.mark.parametrize("author", ["Ann Lee <ceo.office@gmail.com>", "Bo <bo@n0rthwind.com>"])
def test_impersonation_is_strong_evidence(site, author):
    assert (
        site(CONFIG).judge(letter(author)).score
        > site('dns = "off"').judge(letter(author)).score + 3
    )


def test_a_namesake_is_rescued_by_one_correction_for_that_address(site, tmp_path):
    running, first = site(CONFIG), letter("Ann Lee <ann@firm.net>")
    learner = Learner(Store(tmp_path / "state"), running.scorer.model, running.scorer.config)
    learner.learn([first], Label.HAM, "bob@example.test")
    running.scorer.refresh()

    def score(address, to):
        raw = letter(f"Ann Lee <{address}>", text="https://new.example.net/ " * 50)
        return running.judge(raw, to=f"{to}@example.test").score

    assert score("ann@firm.net", "bob") < score("ann@firm.net", "carol") - 3
    assert score("lee@firm.net", "bob") == score("lee@firm.net", "carol")


def test_a_persons_own_address_is_no_excuse_where_it_is_forged(site):
    judge = site('protected_names = ["Ann Lee <ann@easy.test>"]').judge
    assert "PROTECTED_NAME" in facts(judge(letter("Ann Lee <ann@easy.test>"), FORGER))
