"""Limits, and naming a login whose mail has turned to spam."""

import fcntl
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from milter.admin.logins import clear_login, named_logins
from milter.checks.people import hourly_counts
from milter.checks.people.hourly_counts import HourlyCounts
from milter.config.loader import load_settings
from milter.pipeline.envelope import Envelope
from tests.people.site import ANN, BOB, SUPPLIER, VERIFIED, answer, enquiry

pytestmark = pytest.mark.usefixtures("database")

LIMIT = "[outgoing]\nrecipients_per_hour = 5\n"


def many(count):
    return [f"victim{number}@far.test" for number in range(count)]


def named(site):
    site.sync()
    return [(each.login, each.kind) for each in named_logins(site.store)]


def test_there_is_no_limit_by_default(site):
    assert all(site.send(to=many(1000), score=50) for _ in range(3))


def test_a_message_that_would_pass_the_limit_is_deferred_and_not_counted(new_site):
    site = new_site(LIMIT)
    assert [site.send(to=many(count)) for count in (3, 3, 2, 1)] == [True, False, True, False]
    assert not site.send(login=ANN.upper())
    assert site.send(login=BOB) and site.send(to=many(9), login="")
    assert named(site) == [(ANN, "blocked")]


def test_deferred_mail_makes_no_correspondents(new_site):
    site = new_site(LIMIT)
    site.send(to=many(5))
    assert not site.send()
    assert site.facts(answer(), found=VERIFIED) == set()


def test_a_blocked_user_can_write_to_the_postmaster_alone(new_site):
    site = new_site(LIMIT)
    site.send(to=many(5))
    assert site.send(to=["Postmaster@example.test"]) and site.send(to=["postmaster"])
    assert not site.send(to=["postmaster@far.test"])
    assert not site.send(to=["postmaster@example.test", *many(1)])


def test_mail_that_is_already_queued_is_not_deferred(new_site):
    envelope = Envelope("smtp", recipients=many(9), login=ANN, outgoing=True, may_reject=False)
    assert new_site(LIMIT).people.may_send(envelope)


def test_logins_with_limits_of_their_own(new_site):
    own = '[outgoing.logins."Ann@example.test"]\nrecipients_per_hour = 7\n'
    site = new_site(f'{LIMIT}{own}[outgoing.logins.news]\nrecipients_per_hour = "off"')
    assert site.send(to=many(7)) and not site.send()
    assert site.send(to=many(99), login="news@example.test")


def test_the_hour_slides(new_site, wait):
    site = new_site(LIMIT)
    site.send(to=many(3))
    wait(minutes=59)
    assert site.send(to=many(2)) and not site.send()
    wait(minutes=6)
    assert site.send(to=many(3)) and not site.send()
    wait(minutes=61)
    assert named(site) == []


def test_counts_survive_a_restart_and_so_does_clearing(new_site):
    site = new_site(LIMIT)
    site.send(to=many(5))
    site.sync()
    site = new_site(LIMIT)
    assert not site.send()
    clear_login(site.settings, ANN.upper())
    assert named(site) == []
    assert site.send(to=many(4))
    site.sync()
    site = new_site(LIMIT)
    assert site.send() and not site.send()


def test_a_new_limit_knows_the_last_hour(new_site):
    site = new_site()
    site.send(to=many(5))
    site.sync()
    site.config.write_text(f'state = "state"\n{LIMIT}')
    site.memory.load(settings := load_settings(site.config))
    site.people = site.memory.people(settings)
    assert not site.send()


def test_processes_share_one_count():
    counts, children = HourlyCounts(), []
    for _ in range(4):
        if not (pid := os.fork()):
            os._exit(sum(counts.take(ANN, 1, 200) for _ in range(150)))
        children.append(pid)
    assert sum(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children) == 200


def test_the_lock_shuts_others_out_until_its_holder_is_killed():
    counts, (ready, tell) = HourlyCounts(), os.pipe()
    if not (pid := os.fork()):
        with counts._counts_of(ANN):
            os.write(tell, b"!")
            signal.pause()
    try:
        os.read(ready, 1)
        with pytest.raises(BlockingIOError):
            fcntl.lockf(counts._pipe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    assert counts.take(ANN, 1, 1)


def test_a_full_table_keeps_the_busiest(monkeypatch):
    monkeypatch.setattr(hourly_counts, "SLOTS", 16)
    counts = HourlyCounts()
    counts.take(ANN, 5, 5)
    assert all(counts.take(f"user{number}", 1, 1) for number in range(100))
    assert not counts.take(ANN, 1, 5)


@pytest.mark.parametrize(
    ("wanted", "spam", "recipients", "is_named"),
    [(0, 4, 1, False), (0, 5, 1, True), (10, 5, 1, True), (11, 5, 1, False), (3, 1, 50, True)],
)
def test_when_a_login_is_named(site, wanted, spam, recipients, is_named):
    for score in [0] * wanted + [9] * spam:
        site.send(to=many(recipients if score else 1), score=score)
    assert named(site) == [(ANN, "spam")] * is_named


@pytest.mark.parametrize(
    ("raw", "to", "is_named"),
    [
        (enquiry(), "postmaster@example.test", False),
        (enquiry(), "abuse@far.test", False),
        (enquiry(subject="Fwd: is this real?"), BOB, False),
        (enquiry(f"Resent-From: {ANN}\n"), "ann@home.test", False),
        (enquiry(subject="Fwd: your prize"), "victim{}@far.test", True),
        (enquiry("X-Loop: 1\n"), "victim{}@far.test", True),
    ],
)
def test_forwarding_spam_is_not_spamming(site, raw, to, is_named):
    for number in range(30):
        site.send(raw, to=[to.format(number)], score=20)
    assert bool(named(site)) is is_named


def test_a_warning_to_all_the_staff_names_nobody(new_site):
    site, warning = new_site('local_domains = ["far.test"]'), enquiry(subject="Fwd: a scam")
    site.send(warning, to=[BOB, *many(200)], score=20)
    assert named(site) == []


def test_a_burst_of_spam_makes_no_correspondents_even_before_the_login_is_named(site):
    site.send(to=[SUPPLIER, *many(5)], score=9)
    assert site.facts(answer(), found=VERIFIED) == set()


def test_a_named_login_is_logged_once_and_its_spam_makes_no_correspondents(site, caplog, wait):
    for _ in range(8):
        site.send(to=many(1), score=9)
        site.sync()
    assert caplog.text.count(f"the login '{ANN}' sends spam") == 1
    site.send(score=9)
    assert site.facts(answer(), found=VERIFIED) == set()
    site.send(score=0)
    assert site.facts(answer())
    site.sync()
    wait(days=1, minutes=1)
    assert named(site) == []


@pytest.mark.sqlite
def test_the_counts_in_a_file_of_format_1_hold(new_site, tmp_path, monkeypatch):
    (tmp_path / "state").mkdir()
    file = Path(__file__).with_name("outgoing-format-1.sqlite")
    shutil.copy(file, tmp_path / "state/outgoing.sqlite")
    monkeypatch.setattr(time, "time", lambda: 1_800_000_060)
    site = new_site("[outgoing]\nrecipients_per_hour = 8")
    assert [site.send(login="ann") for _ in range(2)] == [True, False]
