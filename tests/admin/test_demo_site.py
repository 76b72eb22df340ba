"""The throw-away site that `postsift demo --console` opens."""

import re
import time
from collections import Counter
from contextlib import ExitStack
from ipaddress import ip_address, ip_network
from types import SimpleNamespace

import pytest

from milter.admin.demo_site import DOMAINS, demo_site
from milter.admin.demo_site.letters import FOLDER
from milter.admin.demo_site.traffic import week_of_traffic
from milter.admin.logins import list_logins
from milter.admin.quarantine.releasing import release
from milter.config.loader import load_settings
from milter.config.stores import site_store
from milter.daemon.status_file import running_daemons
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.store.rows import ADMINISTRATOR
from spam_model.store.search import Search

DOCUMENTATION = [*map(ip_network, ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"))]


@pytest.fixture(scope="module")
def site():
    """`rows` and `kept` are as they were at the start."""
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("POSTSIFT_DATABASE", "not a URL, so any use of it fails")
            config = stack.enter_context(demo_site(None))
        settings = load_settings(config)
        store = site_store(settings)
        rows, kept = store.history.find(10_000), store.quarantine.find(Search(), released=True)
        yield SimpleNamespace(settings=settings, store=store, rows=rows, kept=kept)
    assert not config.parent.exists()


def domains_of(row):
    return {each.partition("@")[2] for each in row.recipients.split()}


def test_a_daemon_serves_it_and_nothing_leads_outside(site):
    settings = site.settings
    assert len(running_daemons(settings.state_folder)) == 1
    assert settings.local_domains == DOMAINS
    assert (settings.dns, settings.metrics, settings.database) == (None, None, None)
    assert not settings.holds_outgoing  # a release of such mail would go to port 25


def test_the_history_has_a_week_of_every_kind_of_row(site):
    messages = [row for row in site.rows if row.via == "milter"]
    assert 1200 <= len(messages) <= 1500
    assert len({row.id for row in messages}) == len(messages)
    assert {(time.time() - row.time) // DAY_SECONDS for row in messages} - {7} == set(range(7))
    assert {row.action for row in messages} == {"accept", "tag", "quarantine", "reject", "defer"}
    causes = {"score", "rule", "allow-list", "block-list", "forged", "outgoing", "outgoing-limit"}
    assert {row.cause for row in messages} == causes
    assert sum(3 <= (row.score or 0) <= 7 for row in messages) >= 50
    assert any(domains_of(row) == set(DOMAINS) for row in messages)
    assert any("takes no mail from you" in row.outcome for row in messages)
    assert sum(row.via == "delivery" for row in site.rows) >= 3


def test_each_message_that_was_read_has_a_subject_a_queue_id_and_a_copy(site):
    for row in site.rows:
        if row.via == "milter" and row.author:
            is_kept = row.action == "quarantine"
            raw = (site.store.quarantine.raw if is_kept else site.store.contents.get)(row.id)
            assert row.subject and row.queue_id and row.message_id.encode() in raw


def test_mail_waits_in_the_quarantine_and_some_has_been_released(site):
    waiting = [each.verdict for each in site.kept if each.waiting]
    assert 30 <= len(waiting) <= 60
    assert {row.cause for row in waiting} == {"score", "rule"}
    assert set().union(*map(domains_of, waiting)) == set(DOMAINS)
    released = {each.verdict.id for each in site.kept if not each.waiting}
    assert len(released) == 3 and released == {row.id for row in site.rows if row.via == "release"}


def test_a_release_delivers_and_leaves_a_row_like_the_earlier_ones(site):
    message = next(each for each in site.kept if each.waiting)
    assert release(site.settings, message).taken == message.waiting
    (path,) = (site.settings.deliver_to / "new").iterdir()
    assert message.verdict.message_id.encode() in path.read_bytes()
    rows = site.store.history.find(10, causes=["released"])
    shapes = {(row.via, row.action, row.queue_id, row.reasons, row.findings) for row in rows}
    assert len(rows) == 4 and len(shapes) == 1


def test_every_rule_has_a_note_and_hits(site):
    assert len(site.settings.rules) == 4
    for rule in site.settings.rules:
        assert rule.note and site.store.history.find(1, rule=rule.name)


def test_the_site_each_domain_and_some_users_have_list_entries(site):
    entries = site.store.lists.in_force()
    assert all(entry.note for entry in entries)
    assert {entry.scope for entry in entries} > {"", *(f"@{domain}" for domain in DOMAINS)}


def test_one_login_is_at_its_limit(site):
    first, *others = list_logins(site.settings)
    assert first["blocked"] and first["recipients"] == first["limit"]
    assert others and not any(each["blocked"] for each in others)


def test_users_of_both_domains_and_the_administrator_have_corrected_mail(site):
    with site.store.corrections.unit_of_work() as work:
        corrections = work.everything()
    by_domain = Counter(each.user.partition("@")[2] for each in corrections)
    assert 18 <= len(corrections) <= 28 and by_domain.keys() == {ADMINISTRATOR, *DOMAINS}
    assert {each.spam for each in corrections} == {True, False}
    assert len({(time.time() - each.time) // DAY_SECONDS for each in corrections}) >= 4


def test_the_model_says_that_it_is_a_copy(site):
    (version,) = site.store.models.versions()
    assert version == site.store.models.current() and "copy of the starter" in version.note
    assert {row.model for row in site.rows} == {version.name}


def test_only_the_dates_depend_on_the_day_and_no_day_is_empty():
    weeks = []
    for now in range(1_800_000_000, 1_800_000_000 + 7 * DAY_SECONDS, DAY_SECONDS):
        arrivals = week_of_traffic(now)
        assert all(now - 7 * DAY_SECONDS <= each.time <= now for each in arrivals)
        assert sum(each.time > now - DAY_SECONDS for each in arrivals) >= 80
        weeks.append([(a.envelope, re.sub(rb"\nDate: .*", b"", a.raw)) for a in arrivals])
    assert all(week == weeks[0] for week in weeks)


def test_names_and_addresses_are_reserved_ones(site):
    for path in FOLDER.iterdir():
        text = path.read_text(encoding="utf-8")
        assert "model-written" in text
        for host in re.findall(r"(?:@|://)([\w.{}-]+)", text):
            assert re.search(
                r"\.(example|test)$|(^|\.)example\.(org|com|net)$|{domain}$|^203\.0\.113\.", host
            )
    assert all(any(ip_address(row.client) in net for net in DOCUMENTATION) for row in site.rows)


def test_a_bad_model_leaves_nothing_behind(tmp_path, monkeypatch):
    (model := tmp_path / "bad.model").write_text("not a model")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(PostsiftError, match=r"bad\.model"), demo_site(model):
        pass
    assert list(tmp_path.iterdir()) == [model]
