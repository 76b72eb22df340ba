import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.admin.importing.draft import MAX_RULE_ENTRIES

PASS = ["SPF_PASS"]
SAMPLE = """\
# A comment
required_score 6.5
rewrite_header Subject [SPAM _SCORE_]
whitelist_from ann@example.com
blacklist_from offers@example.net  # for good
header PARCEL Subject =~ /parcel \\#\\d+/i
describe PARCEL A "parcel" lure
score PARCEL 1 2 3 4
score PARCEL (0.5)
"""


def test_a_small_config_converts(spamassassin):
    assert spamassassin(SAMPLE).table == {
        "tag_at": 6.5,
        "subject_tag": "[SPAM]",
        "allow": ["ann@example.com"],
        "block": ["offers@example.net"],
        "rules": [
            {"name": "PARCEL", "note": 'A "parcel" lure', "points": 4.5, "subject": r"parcel #\d+"}
        ],
    }


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("comment", "größere Notiz").encode("latin-1"),
        SAMPLE.replace("required_score ", "\tRequired-Score\t").replace("ann@ex", "Ann@EX"),
        SAMPLE.replace("whitelist", "welcomelist").replace("blacklist", "blocklist"),
    ],
)
def test_how_the_file_was_saved_makes_no_difference(spamassassin, saved):
    assert spamassassin(saved).table == spamassassin(SAMPLE).table


def test_an_allowed_domain_needs_proof_and_gains_no_subdomains(spamassassin):
    assert spamassassin("whitelist_from *@example.com").table == {"allow": ["=example.com"]}
    new = spamassassin("whitelist_from *n*@example.com\nblacklist_from bandit@example.com")
    assert new.hits(**{"from": "ann@example.com"}, finding=PASS) == ["WELCOMELIST_FROM"]
    assert new.hits(**{"from": "ann@example.com"}) == []
    assert new.hits(**{"from": "bandit@example.com"}, finding=[*PASS, "BLOCK_LIST"]) == []
    for author in ("n@x.example.com", "n@example.com.test"):
        assert new.hits(**{"from": author}, finding=PASS) == []
    assert new.settings.rules[0].conditions[0].field == "author"  # no display name counts


@pytest.mark.parametrize(
    ("globs", "entries"),
    [
        ("*@example.com *@*.example.com", ["example.com"]),
        ("*.example.com", ["*.example.com"]),
        ("*example.com", ["example.com"]),
    ],
)
def test_subdomains_are_allowed_only_where_they_were(spamassassin, globs, entries):
    assert spamassassin(f"whitelist_auth {globs}").table == {"allow": entries}


@pytest.mark.parametrize(
    "line",
    [
        *(f"whitelist_from {glob}" for glob in ("*", "*@*", "*@*.com", "*.co.uk", "ann@*", "ann")),
        "whitelist_from example.com @example.com *@example.* *@ex?mple.com root@localhost",
        "whitelist_from_rcvd *@example.com example.com",
        "whitelist_from_rcvd *@example.com [0.0.0.0/0]",
        "whitelist_from_dkim *@example.com mailer.example.net",
        "whitelist_from ann@example.com\nunwhitelist_from Ann@example.com",
        "whitelist_from ann@example.com\nscore USER_IN_WHITELIST 0",
        "whitelist_subject invoice",
        "whitelist_uri_host example.com",
        "blacklist_from * *@* example.com",
        "blacklist_uri_host example.com !www.example.com",
        "trusted_networks 0/0",
        "internal_networks !10.0.0.1 10/8",
        "required_score nan",
        "header A Subject =~ /a(?!b)/",
        "header A Subject =~ /a|/",
        "header A Subject !~ /^$/",
        "header A Subject:raw =~ /a/",
        "header A Received =~ /^from localhost/",
        "header A X-Spam-Relays-External !~ /a/",
        "header A To !~ /a/ [if-unset: a]",
        "body A /caf\xe9/".encode("latin-1"),
        "body A /a/\nscore A 0",
        "body A /<A>/\nreplace_rules A",
        "rawbody A /a/",
        r"uri A /example\.com\/login/",
        r"uri A /\.exe/",
        r"uri A /^http:\/\/example\.com\//",
        "meta A A",
        "meta A BAYES_99 && SPF_FAIL",
        "meta A !SPF_PASS",
        "meta A __B + __C > 1\nbody __B /b/\nbody __C /c/",
        "meta A __B || __C\nbody __B /b/\nheader __C To =~ /c/",
        "meta A __B && SPF_FAIL\nbody __B /b/\nscore __B 0",
        "header A eval:check_rbl('a', 'good.example.net.')\nscore A -3",
        "header A eval:check_rbl('a', 'bl.example.net.')\nskip_rbl_checks 1",
        "ifplugin Some::Plugin\nbody A /a/\nelse\nbody B /b/\nendif",
        "include missing.cf",
    ],
)
def test_what_is_unsafe_or_unsure_is_listed_instead(spamassassin, line):
    new = spamassassin(line)
    assert new.table == {}
    assert "local.cf, line " in new.left_out


def test_an_allow_entry_keeps_the_proof_that_it_asked_for(spamassassin):
    new = spamassassin(
        "whitelist_from_dkim ann@example.com\nwhitelist_from_rcvd *@example.org [192.0.2.]"
    )
    assert new.hits(**{"from": "ann@example.com"}, finding=PASS) == []
    assert new.rules["WELCOMELIST_FROM_DKIM"]["finding"] == "DKIM_PASS"
    assert new.rules["WELCOMELIST_FROM_RCVD"]["client"] == "192.0.2.0/24"


def test_a_forgeable_rule_takes_off_little(spamassassin):
    new = spamassassin("header FRIEND From =~ /example/\nscore FRIEND -100")
    assert new.rules["FRIEND"]["points"] == -2
    assert "only in part: any sender can forge" in new.left_out


def test_an_allowed_domain_does_not_free_its_blocked_senders(spamassassin):
    new = spamassassin("whitelist_from *@example.com\nblacklist_from sales*@example.com")
    assert new.hits(**{"from": "ann@example.com"}, finding=PASS) == ["WELCOMELIST_FROM"]
    assert new.hits(**{"from": "sales7@example.com"}, finding=PASS) == ["BLOCKLIST_FROM"]
    assert "allow" not in new.table


def test_a_blocked_domain_gains_no_subdomains(spamassassin):
    new = spamassassin("blacklist_from *@example.net *.xyz sales*@example.org *@co.uk")
    assert new.table["block"] == ["=example.net", "*.xyz", "=co.uk"]
    assert new.hits(**{"from": "S <sales7@example.org>"}) == ["BLOCKLIST_FROM"]
    assert new.hits(sender="sales7@example.org") == ["BLOCKLIST_FROM_SENDER"]
    assert new.hits(**{"from": "sales <ann@example.org>"}) == []


def test_a_list_with_a_lowered_score_stays_weak(spamassassin):
    new = spamassassin("blacklist_from a@example.net\nscore USER_IN_BLACKLIST 2")
    assert "block" not in new.table
    assert new.rules["BLOCKLIST_FROM"]["points"] == 2


@pytest.mark.parametrize(
    ("rule", "field", "hit", "miss"),
    [
        ("header A Subject =~ /FREE|GRATIS/", "subject", "GRATIS", "gratis"),
        ("header A From:name =~ /^bank/i", "from", '"Bank" <a@x.test>', "bank@bank.test"),
        ("header A From:addr =~ /bank.*x/", "from", "A <bank@x.test>", "bank <a@x.test>"),
        ("header A exists:X-Bulk", "x-bulk", "", None),
        ("header A EnvelopeFrom !~ m{\\@x\\.test$}", "sender", "a@y.test", "a@x.test"),
        ("body A /win.*prize/", "text", "win a prize", f"win {'word ' * 30} prize"),
        (r"uri A /^https?:\/\/[^\/]+\.xyz\//i", "link", "a.xyz", "a.xyz.test"),
        (r"uri A /bad\.com|worse\.net/", "link", "www.worse.net", "good.com"),
        (r'mimeheader A Content-Type =~ /name=".*\.exe"/i', "attachment", "a.EXE", "a.exe.txt"),
        (
            "enlist_uri_host (L) x.test\nheader A eval:check_uri_host_listed('L')",
            *("link", "www.x.test", "box.test"),
        ),
    ],
)
def test_a_rule_hits_what_it_did(spamassassin, rule, field, hit, miss):
    new = spamassassin(rule)
    assert (new.hits(**{field: hit}), new.hits(**{field: miss})) == (["A"], [])
    assert new.left_out == ""


def test_a_meta_rule_takes_in_its_parts(spamassassin):
    new = spamassassin(
        "body __A /a/i\nbody __B /b/i\nbody __C /c/i\nbody __D /d/i\n"
        "meta T_ALL __A && (__B || __C) && !__D && !DKIM_VALID_AU"
    )
    assert new.rules["T_ALL"] == {
        "name": "T_ALL",
        "points": 0.01,
        "text": {"all": ["a", ["b", "c"]]},
        "not_text": "d",
        "not_subject": "d",
        "not_finding": "DKIM_PASS",
    }
    assert new.left_out == ""


def test_networks_recipients_and_dns(spamassassin):
    new = spamassassin(
        "trusted_networks 192.168. 10/8\ndns_server [::1]:5353\nwhitelist_to ann@example.org\n"
        "header __Z eval:check_rbl('z', 'bl.example.net.')\n"
        "header BAD eval:check_rbl_sub('z', '127.0.0.4')\n"
        "header GOOD eval:check_rbl_sub('z', '127.0.0.1')\nscore GOOD -1\n"
        "urirhssub U multi.surbl.org. A 64\nbody U eval:check_uridnsbl('U')"
    )
    assert new.table == {
        "trusted_relays": ["192.168.0.0/16", "10.0.0.0/8"],
        "dns": ["[::1]:5353"],
        "dns_lists": ["multi.surbl.org", "bl.example.net=127.0.0.4"],
        "users": {"ann@example.org": {"tag_at": 11.0, "reject_at": "off"}},
    }


def test_a_folder_is_read_in_order_with_includes_and_conditions(run_import):
    files = {
        "a.cf": "required_score 4\ninclude /etc/spamassassin/more/list",
        "b.cf": "if (version < 3.004)\nrequired_score 9\nelse\nrequired_score 7\nendif",
        "more/list": "ifplugin Mail::SpamAssassin::Plugin::SPF\nblacklist_from a@x.test\nendif",
    }
    assert run_import("spamassassin", files).table == {"tag_at": 7.0, "block": ["a@x.test"]}


def test_no_password_is_shown(spamassassin):
    new = spamassassin(
        "bayes_sql_password hunter2\nuser_scores_dsn ldap://a:hunter2@h\n"
        "askdns A _SENDERDOMAIN_.hunter2.dbl.dq.spamhaus.net A"
    )
    assert new.left_out.count("line") == 3
    assert "hunter2" not in new.text


@pytest.mark.parametrize(
    ("text", "problem"),
    [("include local.cf", "include itself"), (b"\0\1", "not a text"), ("if 1\n" * 40, "open `if`")],
)
def test_bad_input_is_named(spamassassin, text, problem):
    assert problem in spamassassin(text).stderr


def test_a_long_list_converts(spamassassin):
    lines = [f"blacklist_from a{n}@x.test\nwhitelist_from a*@d{n}.test" for n in range(6000)]
    new = spamassassin("\n".join(lines))
    assert len(new.table["block"]) == 6000
    assert new.left_out.count("allow_files") == 6000 - MAX_RULE_ENTRIES


STARTS = (
    "body R{} /", "header R{} From:addr =~ /", "uri R{} /", "meta R{} ", "whitelist_from a{}",
    "blacklist_from *{}", "all_spam_to a{}", "trusted_networks 10.{}.", "other_{} ", "score R{} ",
    "blacklist_subject s{}", "urirhsbl R{} ", "whitelist_from_rcvd {}", "enlist_uri_host ({}) ",
)  # fmt: skip
PIECES = st.sampled_from([*"a/\\'\"[]()*?|!@.$^ \t\x1b\x7f\x85\u2028é", "@x.test", "'''", "/i"])


@given(st.lists(st.tuples(st.sampled_from(STARTS), st.lists(PIECES, max_size=6)), max_size=12))
def test_every_line_is_converted_or_listed(spamassassin, lines):
    written = [start.format(n) + "".join(rest) for n, (start, rest) in enumerate(lines)]
    new = spamassassin("\n".join(written))
    listed = {int(number) for number in re.findall(r"local\.cf, line (\d+)", new.left_out)}
    assert new.summary.startswith(f"Converted: {len(lines) - len(listed)}.")
    for number, line in enumerate(written, 1):
        assert number in listed or spamassassin(line).table


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\n")))
def test_no_text_breaks_out_of_a_string(spamassassin, text):
    new = spamassassin(f"body A /a/\ndescribe A {text}\nx{text}")
    assert list(new.table) == ["rules"]
    assert new.rules["A"].keys() <= {"name", "note", "points", "text"}


def test_a_file_name_does_not_break_out_of_a_comment(run_import):
    assert run_import("spamassassin", {"a\ntrial = true #.cf": "use_bayes 1"}).table == {}
