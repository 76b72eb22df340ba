import json
import re
import time
from pathlib import Path

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st

from milter.checks.rules import site_rules
from milter.checks.rules.pattern_set import PatternSet
from milter.config import patterns
from milter.config.rule_files import rule_fault
from milter.pipeline.headers import rewrite
from spam_model.errors import PostsiftError
from spam_model.findings import Coverage
from tests.control.site import (
    BOB,
    EVE,
    OTHER,
    UNANSWERED,
    UNSIGNED,
    VERIFIED,
    Site,
    done,
    rule,
    run,
    with_subject,
)
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.documents import carrying, zipped
from tests.support.milter_client import added_headers, open_socket, scan
from tests.support.samples import HAM, SPAM

EXAMPLES = Path(__file__).parents[2] / "deploy/rules.toml"
PROGRAM = carrying(b"MZ", "Invoice.pdf.exe")
ZIPPED = carrying(zipped({"a/Invoice.pdf.exe": b"MZ"}), "a.zip", "application/zip")
HTML = (
    b"From: =?utf-8?q?B=C3=A4nk?= <ann@example.net>\nX-Mailer: =?utf-8?b?QnVsaw==?= 7\n"
    b"Content-Type: text/html; charset=utf-8\n\n<p>Your par<b>cel</b><br>is here</p>"
    b'<p style="display:none">secret</p><a href="https://a@Track.b\xc3\xbccher.example:8/bank.example">x</a>'
)


@pytest.mark.parametrize(
    ("condition", "raw"),
    [
        (r"subject = 'PARCEL \d+$'", with_subject("Your parcel\r\n 4711")),
        ("subject = '^ПОСЫЛКА'", with_subject("=?koi8-r?b?0M/T2czLwQ==?=")),
        ("subject = 'parcel'", with_subject("Your p\u200barc\u0435l")),
        (r"subject = '^\[SPAM\]'", with_subject("[SPAM] Hello")),
        (r"subject = '\Q[URGENT] Pay $100 (now)\E'", with_subject("[urgent] Pay $100 (now)")),
        (r"subject = '^b[aeiou]t [$a]\$1$'", with_subject("bet $$1")),
        ("subject = ['one', 'two']", with_subject("two")),
        ("subject = { all = ['one', 'two'] }", with_subject("two and one")),
        ("subject = '^$'", HTML),
        ("from = '^bänk$'", HTML),
        (r"from = '^eve@evil\.example$'", b"From: Eve <EVE@evil.example>\n\nHi"),
        ("header.x-MAILER = '^bulk 7$'", HTML),
        ("header = { X-Mailer = '' }", HTML),
        ("text = 'your parcel is here'", HTML),
        (r"link = '^track\.bücher\.example$'", HTML),
        (r"link = '\.xn--bcher-kva\.example$'", HTML),
        (r"attachment = '\.pdf\.exe$'", PROGRAM),
        (r"attachment = '\.exe$'", carrying(b"MZ", "Invoice.exe. ")),
        (r"attachment = '^invoice\.pdf\.exe$'", ZIPPED),
        (r"attachment = '\.exe$'", b'Content-Type: text/plain; name="a.exe"\n\nMZ'),
        (r"attachment = '\.exe$'", carrying(b"MZ", "a.bin", 'application/x-a; name="a.exe"')),
        ("attachment_type = '^application/zip$'", ZIPPED),
        ("attachment_type = 'x-msdownload'", ZIPPED),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_condition_on_the_message_and_its_negation(tmp_path, condition, raw):
    negated = rule(f"not_{condition}\npoints = 1", "N") if "all =" not in condition else ""
    site = Site(tmp_path, rule(f"{condition}\npoints = 1") + negated)
    assert site.judge(raw).rules == ["R"]
    assert site.judge(HAM).rules == (["N"] if negated else [])


@pytest.mark.parametrize("condition", ["text = 'secret'", r"link = 'bank\.example'"])
def test_hidden_text_and_a_links_path_do_not_count(tmp_path, condition):
    assert not Site(tmp_path, rule(f"{condition}\npoints = 1")).judge(HTML).rules


@pytest.mark.parametrize(
    ("condition", "meeting"),
    [
        ("sender = '^$'", {"sender": ""}),
        ("client = ['198.51.100.0/24', '2001:db8::/32']", {"client": "2001:db8::7"}),
        ("finding = 'dmarc_pass'", {"found": VERIFIED}),
        ("verified = 'example.net'", {"found": VERIFIED}),
    ],
)
def test_a_condition_on_the_envelope_or_the_checks(tmp_path, condition, meeting):
    site = Site(
        tmp_path, rule(f"{condition}\npoints = 1") + rule(f"not_{condition}\npoints=1", "N")
    )
    assert (site.judge(**meeting).rules, site.judge().rules) == (["R"], ["N"])


@pytest.mark.parametrize(
    ("condition", "unknown"),
    [
        ("not_finding = 'DMARC_PASS'", {"found": UNANSWERED}),
        ("not_verified = 'example.net'", {"found": UNANSWERED}),
        ("not_finding = 'CLIENT_TRUSTED'", {"found": UNSIGNED._replace(coverage=Coverage.AUTHOR)}),
        ("not_client = '10.0.0.0/8'", {"client": ""}),
        ("not_sender = 'shop'", {"knows_sender": False}),
    ],
)
def test_what_is_unknown_meets_no_negated_condition(tmp_path, condition, unknown):
    site = Site(tmp_path, rule(f"{condition}\naction = 'reject'"))
    assert (site.judge().action, site.judge(**unknown).action) == ("reject", "accept")


def test_all_conditions_must_hold(tmp_path):
    site = Site(tmp_path, rule("subject = 'minutes'\nrecipient = '^bob@'\naction = 'tag'"))
    assert site.judge(HAM, BOB).action == "tag"
    assert site.judge(HAM, EVE).action == site.judge(with_subject("Hi"), BOB).action == "accept"


def test_points_add_to_the_score_by_name_and_can_reject(tmp_path):
    plain = Site(tmp_path).judge().score
    site = Site(tmp_path, "reject_at = 10\n" + rule("subject = 'minutes'\npoints = 30", "a wave"))
    verdict = site.judge()
    assert (verdict.action, verdict.score) == ("reject", pytest.approx(plain + 30))
    assert sum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)
    assert b"tests=a_wave=30.0," in rewrite(HAM, verdict)


def test_a_correction_overrules_points_but_no_action(tmp_path):
    site = Site(tmp_path, rule("subject = 'minutes'\npoints = 30"))
    done(site, "learn", "--ham", "-", stdin=HAM)
    assert site.judge().action == "accept"
    assert Site(tmp_path, rule("subject = 'minutes'\naction = 'tag'")).judge().action == "tag"


def test_forgeable_rules_lower_a_score_by_two_points_in_all(tmp_path):
    plain = Site(tmp_path).judge().score
    rules = "".join(rule("subject = 'minutes'\npoints = -1.5", f"R{n}") for n in range(4))
    assert Site(tmp_path, rules).judge().score == pytest.approx(plain - 2)
    proven = rule("client = '192.0.2.0/24'\npoints = -20", "P")
    assert Site(tmp_path, rules + proven).judge().score == pytest.approx(plain - 22)


@pytest.mark.parametrize("effect", [{"action": "accept"}, {"points": -2.5}])
@pytest.mark.parametrize(
    "conditions",
    [
        {"subject": "invoice"},
        {"from": r"@bank\.example$"},
        {"sender": "bank", "header": {"X-Secret": "1234"}, "recipient": "bob", "for": BOB},
        {"finding": "DMARC_PASS"},
        {"finding": "DMARC_PASS", "from": r"@bank\.example"},
        {"finding": "DMARC_PASS", "from": r"bank\.example$"},
        {"finding": "DMARC_PASS", "from": r"x|@bank\.example$"},
        {"finding": "DMARC_PASS", "from": [r"@bank\.example$", "bank"]},
        {"finding": ["DMARC_PASS", "AUTH_NONE"], "from": r"@bank\.example$"},
        {"finding": ["REPLY_TO_US", "SPF_PASS"]},
        {"not_finding": "DMARC_FAIL", "from": r"@bank\.example$"},
        {"not_client": "192.0.2.0/24"},
        {"client": ["192.0.2.1", "0.0.0.0/0"]},
        {"client": "2a00::/16"},
        {"verified": "*.com"},
        {"verified": ["bank.example", "gmail.com"]},
        {"verified": "onmicrosoft.com"},
    ],
)
def test_a_rule_that_a_forger_could_use_is_refused(conditions, effect):
    assert "can forge" in rule_fault({"name": "R", **conditions, **effect})


def test_a_name_that_looks_like_the_address_passes_nothing(tmp_path):
    body = "from = '@example\\.net$'\nfinding = 'DMARC_PASS'\naction = 'accept'"
    site = Site(tmp_path, rule(body))
    assert site.judge(SPAM, found=VERIFIED).score == -100
    posing = SPAM.replace(b"Ann <ann@example.net>", b'"ann@example.net" <eve@evil.example>')
    assert site.judge(posing, found=VERIFIED).action == site.judge(SPAM).action == "tag"


@pytest.mark.parametrize(
    ("actions", "lists", "raw", "expected"),
    [
        (["accept"], "block = ['example.net']", SPAM, "accept"),
        (["reject"], "allow = ['192.0.2.1']", HAM, "reject"),
        (["tag"], "allow = ['192.0.2.1']", HAM, "tag"),
        (["tag"], "block = ['example.net']", HAM, "reject"),
        (["tag"], "", SPAM, "reject"),
        (["quarantine"], "", SPAM, "quarantine"),
        (["accept", "reject"], "", HAM, "accept"),
        (["tag", "accept", "reject"], "", SPAM, "tag"),
        (["tag", "quarantine", "reject"], "", HAM, "quarantine"),
    ],
)
def test_the_first_action_decides_and_tag_is_a_floor(tmp_path, actions, lists, raw, expected):
    rules = "".join(rule(f"client = '192.0.2.1'\naction = '{a}'", a) for a in actions)
    verdict = Site(tmp_path, f"reject_at = 50\n{lists}\n{rules}").judge(raw)
    assert verdict.action == expected
    assert sum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)


@pytest.mark.parametrize("action", ["reject", "quarantine"])
def test_an_action_has_the_safeguards_of_rejection(tmp_path, action):
    rules = rule(f"subject = 'minutes'\naction = '{action}'")
    site = Site(tmp_path, rules)
    assert site.judge().action == action
    assert site.judge(HAM, BOB, "abuse@example.org").action == "tag"
    assert site.judge(may_reject=False, may_keep=False).action == "tag"
    assert site.judge(outgoing=True).action == "accept"
    tried = Site(tmp_path, f"trial = true\n{rules}").judge()
    assert (tried.action, tried.cause) == ("tag", f"would-{action}")


def test_a_rule_for_one_domain_spares_shared_mail_until_delivery(tmp_path):
    site = Site(tmp_path, rule("subject = 'minutes'\naction = 'reject'\nfor = 'Example.ORG'"))
    assert site.judge(HAM, BOB, "x+y@sub.example.org").action == "reject"
    shared = site.judge(HAM, BOB, OTHER)
    assert (shared.action, shared.rules) == ("accept", ["R"])
    assert [site.at_delivery(HAM, shared, to).action for to in (BOB, OTHER)] == ["tag", "accept"]


def test_at_delivery_an_aliases_rule_stands_and_new_headers_change_nothing(tmp_path):
    rules = rule("recipient = '^sales@'\naction = 'tag'") + rule(
        "header.Delivered-To = ''\npoints = 50", "H"
    )
    site = Site(tmp_path, rules + rule("not_recipient = '^help@'\npoints = 50", "N"))
    delivered = b"Delivered-To: bob\r\n" + HAM
    assert site.at_delivery(delivered, site.judge(HAM, "sales@x.example"), BOB).rules == ["R", "N"]
    assert site.at_delivery(delivered, site.judge(HAM, "help@x.example"), BOB).rules == []


def test_a_rule_expires_at_the_end_of_its_day_with_no_reload(tmp_path, monkeypatch):
    today, now = time.strftime("%Y-%m-%d"), time.time()
    site = Site(tmp_path, rule(f"subject = 'minutes'\npoints = 1\nexpires = {today}"))
    assert site.judge().rules == ["R"]
    monkeypatch.setattr(time, "time", lambda: now + 25 * 3600)
    assert site.judge().rules == []


def test_once_time_is_up_no_pattern_hits_negated_or_not(tmp_path, monkeypatch, caplog):
    rules = rule("text = 'folder'\npoints = 9") + rule("not_text = 'folder'\npoints = 9", "N")
    monkeypatch.setattr(site_rules, "MAX_CPU_SECONDS", -1)
    assert Site(tmp_path, rules).judge().rules == []
    assert "took too long" in caplog.text


PIECES = st.sampled_from(
    [*"abäßσςΣяЯİık.^$", "ab", "Par", "K", r"\b", r"\d+", ".*", "[a-c]{2}", "(ab|Я)", "(?-i:A)"]
)
LETTERS = st.text("abABäÄßẞσςΣяЯİıikKK1 PpRr", max_size=12)


@given(st.lists(st.lists(PIECES, min_size=1, max_size=4).map("".join), max_size=40), LETTERS)
def test_a_set_finds_what_each_pattern_would_alone(written, text):
    found = set()
    PatternSet(dict(enumerate(written))).add_matches(text.encode(), found, float("inf"))
    assert found == {
        n for n, each in enumerate(written) if re2.search(each, text, patterns.options())
    }


def test_more_words_than_re2_can_look_for_at_once_are_all_found():
    written = {
        n: f"(cheap|free|best|new) ware{n} (offer|deal|price|sale) now{n}" for n in range(900)
    }
    PatternSet(written).add_matches(b"Best ware899 deal now899", found := set(), float("inf"))
    assert found == {899}


@given(st.integers(0, 60_000))
def test_a_long_text_is_searched_throughout_and_has_one_start_and_one_end(place):
    written = ["one.{0,250}two", r"\d{5}", "^-.{0,250}two", "one.{0,250}-$"]
    text = b"a" + b"-" * place + b"one" + b"-" * 240 + b"two 12345" + b"-" * (60_000 - place) + b"z"
    PatternSet(dict(enumerate(written))).add_matches(text, found := set(), float("inf"))
    assert found == {0, 1}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("subject = '(a'", "not a pattern"),
        ("subject = 'a(?!b)'", "negated condition"),
        ("attachment = '*.exe'", r"write '\.exe$'"),
        ("subject = '/a/i'", "no slashes"),
        ('subject = "\\bword"', "single quotes"),
        ("subject = 'a|'", "matches all mail"),
        ("subject = '[URGENT] Pay now'", r"between \Q and \E"),
        ("subject = 'You won $1000'", "$1000 does not stand for itself"),
        ("link = 'https://evil.example/login'", "only a link's host"),
        ("subject = []", "empty"),
        ("subject = 7", "in quotes"),
        ("text = 'a.{0,999}b'", "too large"),
        ("body = 'a'", "nearest is text"),
        ("header = 'a'", "name the header"),
        ("finding = 'DMARK_PASS'", "nearest is DMARC_PASS"),
        ("client = '192.0.2.1/8'", "network"),
        ("expires = 'soon'", "a date"),
        ("reject_at = 10", "above the first"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_bad_rule_names_its_file_and_line(tmp_path, line, problem, newline):
    (tmp_path / "rules.d").mkdir()
    text = "# [[rules]]\n" + rule("subject = 'a'\npoints = 1", "A") + rule(f"points = 1\n{line}")
    (tmp_path / "rules.d/x.toml").write_text("\ufeff" + text, newline=newline)
    with pytest.raises(PostsiftError, match=rf"x\.toml, line 9: rule R: .*{re.escape(problem)}"):
        Site(tmp_path, "rule_files = ['rules.d']")


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        (rule("points = 1"), "no condition"),
        (rule("subject = 'a'"), "either points"),
        (rule("subject = 'a'\npoints = 1") * 2, "line 5: the name R is taken: .*line 1"),
        ("[rules]\nname = 'R'", r"begin each rule with a line \[\[rules\]\]"),
        ("rule_files = 'gone.toml'", "gone.toml: cannot read the rules"),
        (rule('subject = "parcel \\d"'), "line 3.*single quotes"),
    ],
)
def test_a_rule_that_is_not_whole_is_refused(tmp_path, config, problem):
    with pytest.raises(PostsiftError, match=problem):
        Site(tmp_path, config)


def test_the_shipped_examples_stop_a_disguised_program_and_no_letter(tmp_path):
    site = Site(tmp_path, f"rule_files = ['{EXAMPLES}']")
    assert [site.judge(raw).action for raw in (PROGRAM, ZIPPED)] == ["reject", "reject"]
    assert site.judge().rules == []


def test_rules_test_counts_and_shows_the_hits(tmp_path):
    site = Site(tmp_path, rule("subject = 'minutes'\npoints = 1\nexpires = 2020-01-01"))
    (mail := tmp_path / "mail").mkdir()
    for name, raw in {"a": HAM, "b": SPAM, "c": with_subject("\x1b[2J")}.items():
        (mail / f"{name}.eml").write_bytes(raw)
    report = json.loads(done(site, "rules", "test", "--json", mail))
    assert (report["messages"], report["hits"], report["hits_under_tag_at"]) == (3, 2, 1)
    assert [Path(each["source"]).stem for each in report["examples"]] == ["a", "b"]
    assert "EXPIRED" in done(site, "rules", "list")
    drafts = run(site, "rules", "test", "--rules", EXAMPLES, mail)
    assert (
        "PARCEL_WAVE (reject; until" in drafts.stdout and "3 of 3 messages bear no" in drafts.stderr
    )


def test_a_wave_is_stopped_by_a_reload_and_a_bad_rule_leaves_the_old_ones(tmp_path):
    port, metrics, wave = free_port(), free_port(), with_subject("Parcel 7")
    rules = tmp_path / "waves.toml"
    rules.write_text("")

    def scraped():
        with open_socket(metrics) as link:
            link.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            return link.makefile("rb").read()

    flags = "--milter", port, "--metrics", metrics
    with Daemon(tmp_path, *flags, config="rule_files = '*s.toml'") as daemon:
        assert "X-Spam-Flag" not in added_headers(scan(port, wave))
        for text in (r"subject = 'parcel \d'", "subject = '('"):
            rules.write_text(rule(f"{text}\naction = 'reject'", "WAVE"))
            daemon.reload()
            wait_until(lambda: scan(port, wave)[-1].startswith(b"y550"))
        assert "waves.toml, line 3" in daemon.log()
        wait_until(lambda: b'postsift_rule_hits_total{rule="WAVE"} 2.0' in scraped())
        wait_until(lambda: done(daemon, "history", "--rule", "wave").count("RULE WAVE") == 2)
