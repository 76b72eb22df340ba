import pytest

from tests.control.site import Site
from tests.support.documents import carrying

MAP = 'map = "$LOCAL_CONFDIR/local.d/a.map";'
FROM = 'type = "header"; header = "From";'


def multimap(options):
    return f"A {{ {MAP} {options} }}"


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        ("reject = 15; add_header = 6;", {"tag_at": 5.0, "reject_at": 10.0, "trial": True}),
        ('reject = 8\n"add header" = 3', {"tag_at": 5.0, "reject_at": 10.0, "trial": True}),
        ("reject = null; add_header = 12;", {"tag_at": 10.0, "reject_at": "off"}),
        ('rewrite_subject = 6; subject = "[S] %s"', {"tag_at": 5.0, "subject_tag": "[S]"}),
    ],
)
def test_thresholds_are_scaled_and_never_lowered(rspamd, actions, settings):
    assert rspamd(actions=actions).table == settings


@pytest.mark.parametrize(("score", "points"), [(3, 2.5), (6, 5), (10.5, 7.5), (30, 20)])
def test_a_score_keeps_its_place_among_the_thresholds(rspamd, score, points):
    new = rspamd("x.test", multimap=multimap(f"type = url; score = {score}"))
    assert new.rules["A"]["points"] == points


@pytest.mark.parametrize(
    ("options", "entries", "table"),
    [
        ("type = ip; action = accept", "192.0.2.0/24 # us", {"allow": ["192.0.2.0/24"]}),
        ("type = ip; score = 20", "192.0.2.7", {"block": ["192.0.2.7/32"]}),
        ("type = from; action = reject", "A@x.test\ny.test", {"block": ["a@x.test", "=y.test"]}),
        ("type = from; action = accept; filter = email:domain:tld", "x.com", {"allow": ["x.com"]}),
        ("type = from; action = reject; filter = email:domain:tld", "x.com", {"block": ["x.com"]}),
        ("type = from; action = accept; regexp = true", r"/^a@x\.com$/", {"allow": ["a@x.com"]}),
        (
            *("type = rcpt; action = accept", "a@x.test"),
            {"users": {"a@x.test": {"tag_at": 1000.0, "reject_at": "off"}}},
        ),
    ],
)
def test_a_map_becomes_a_list(rspamd, options, entries, table):
    new = rspamd(entries, multimap=multimap(options))
    assert (new.table, new.left_out) == (table, "")


@pytest.mark.parametrize(
    ("options", "entry", "field", "hit", "miss"),
    [
        ("type = from; filter = email:domain", "x.test", "sender", "a@x.test", "a@b.x.test"),
        ("type = from; regexp = true", r"/^x\.test$/", "sender", "a@x.test", "a@box.test"),
        (f"{FROM} filter = email:domain; regexp = true", "/x/", "from", "<a@x.de>", "x <x@y.de>"),
        (f"{FROM} filter = email:domain; regexp = on", "/z$/", "from", "A <a@x.xyz>", "z <z@z.de>"),
        (f"{FROM} filter = email:user; regexp = on", "/^in/", "from", "A <info@x.de>", "in <a@in>"),
        (f"{FROM} filter = email:domain:tld", "x.com", "from", "A <a@b.x.com>", "a@box.com"),
        ("type = header; header = Subject", '"a b"', "subject", "A b", "a b c"),
        ("type = url; filter = tld", "x.com", "link", "www.x.com", "box.com"),
        ("type = url; glob = true", "*.x.com", "link", "www.x.com", "x.com"),
        ("type = filename; filter = extension", "exe", "attachment", "a.exe", "a.exe.txt"),
        ("type = content; filter = text; regexp = true", "/a #b/ # c", "text", "a #b", "A #B"),
    ],
)
def test_a_map_becomes_a_rule(rspamd, options, entry, field, hit, miss):
    new = rspamd(entry, multimap=multimap(f"score = 3; {options}"))
    assert (new.hits(**{field: hit}), new.hits(**{field: miss})) == (["A"], [])


def test_a_favoured_sender_has_to_be_verified(rspamd):
    new = rspamd("x.com", multimap=multimap("type = from; score = -6"))
    assert new.rules["A"]["points"] == -5
    assert new.hits(**{"from": "a@x.com"}, finding=["DKIM_PASS"]) == ["A"]
    assert new.hits(**{"from": "a@x.com"}, sender="a@x.com") == []


@pytest.mark.parametrize(
    ("options", "entry"),
    [
        ("type = from; action = accept", "newsletter"),
        ("type = from; action = accept; filter = email:user", "ann"),
        ("type = from; action = accept; regexp = true", r"/@x\.com/"),
        ("type = from; action = reject; filter = email:domain:tld", "co.uk"),
        ("type = from; action = reject", "*.x.com"),
        ("type = from; action = reject; require_symbols = '!OTHER'", "x.com"),
        ("type = from; action = reject; enabled = false", "x.com"),
        ("type = from; action = reject; unheard_of = true", "x.com"),
        ("type = from; score = 9", "x.com OTHER:0.1"),
        ("type = from", "x.com"),
        ("type = ip; action = accept", "0.0.0.0/0"),
        ("type = header; header = X-Key; action = accept", "hunter2"),
        ("type = filename; action = reject; skip_archives = true", "a.exe"),
        ("type = asn; score = 5", "64496"),
    ],
)
def test_what_is_unsafe_or_unsure_is_listed_instead(rspamd, options, entry):
    new = rspamd(entry, multimap=multimap(options))
    assert new.table == {}
    assert "multimap.conf, line 1: A.type" in new.left_out
    assert "hunter2" not in new.text


@pytest.mark.parametrize("name", ["https://a:hunter2@x.test/a", "redis://hunter2", "gone.map"])
def test_a_map_that_is_elsewhere_is_listed(rspamd, name):
    new = rspamd(
        multimap=f'A {{ type = from; action = reject; map = "{name}" }}', redis="password = hunter2"
    )
    assert new.table == {}
    assert "redis.conf, every line" in new.left_out
    assert "hunter2" not in new.text


@pytest.mark.parametrize("target", ["", "local.d"])
def test_includes_groups_and_overrides(run_import, target):
    files = {
        "actions.conf": "actions { reject = 15; add_header = 6 }",
        "local.d/actions.conf": "reject = 30",
        "override.d/actions.conf": "reject = null",
        "local.d/multimap.conf": '.include(glob=true) "/etc/rspamd/local.d/more/*.conf"',
        "local.d/more/a.conf": "A { type = ip; map = [192.0.2.1] }\nB { type = ip; score = 1 }",
        "override.d/multimap.conf": 'B { type = url; map = ["x.test"]; action = add header }',
        "local.d/groups.conf": 'group "own" { symbols { "A" { weight = 6 } } }',
    }
    assert run_import("rspamd", files, target).table == {
        "tag_at": 5.0,
        "reject_at": "off",
        "rules": [
            {"name": "A", "points": 5.0, "client": "192.0.2.1/32"},
            {"name": "B", "action": "tag", "link": r"^x\.test$"},
        ],
    }


def test_dns_lists_resolvers_and_recipients(run_import):
    files = {
        "rbl.conf": """rbls {
            own { rbl = "bl.x.test"; returncodes { BAD = "127.0.0.3"; GOOD = "127.0.0.1" } }
            zen { rbl = "zen.spamhaus.org" }
            off { rbl = "bl.spamcop.net"; enabled = false }
        }""",
        "rbl_group.conf": "symbols = { BAD { score = 2 } GOOD { score = -2 } }",
        "options.inc": 'dns { nameserver = ["127.0.0.1:5353:10"] }\nlocal_addrs = [10.0.0.0/8]',
        "settings.conf": """
            a { rcpt = "@x.test"; apply "default" { actions { "add header" = 12 } } }
            b { from = "ann@y.test"; want_spam = yes }
            c { from = "bob@y.test"; rcpt = "a@x.test"; want_spam = yes }""",
    }
    assert run_import("rspamd", files).table == {
        "dns_lists": ["zen.spamhaus.org", "bl.x.test=127.0.0.3"],
        "dns": ["127.0.0.1:5353"],
        "allow": ["ann@y.test"],
        "domains": {"x.test": {"tag_at": 10.0}},
    }


def test_bad_input_is_named(rspamd, run_import):
    assert "multimap.conf, line 2: a } is missing" in rspamd(multimap="A {\n a = 1").stderr
    assert "include itself" in rspamd(rbl='.include "$CONFDIR/local.d/rbl.conf"').stderr
    assert "no rspamd settings" in run_import("rspamd", {}).stderr
    assert "No such file" in run_import("rspamd", {}, "missing").stderr


def test_whom_rspamd_exempts_no_converted_rule_refuses(rspamd, tmp_path):
    new = rspamd(
        "exe",
        multimap=multimap("type = filename; filter = extension; action = reject"),
        settings="""a { rcpt = ["ann@x.test", "@y.test"]; want_spam = yes; }
            b { ip = "198.51.100.0/24"; want_spam = yes; }""",
    )
    site, program = Site(tmp_path, new.text.replace("trial = true", "")), carrying(b"MZ", "a.exe")
    actions = [site.judge(program, to).action for to in ("bob@x.test", "Ann+a@x.test", "b@y.test")]
    assert actions == ["reject", "accept", "accept"]
    assert site.judge(program, "bob@x.test", client="198.51.100.1").action == "accept"
