"""DMARC, and the From domains that it answers for."""

import random

import pytest

from milter.checks.authors import MAX_AUTHOR_DOMAINS, author_domains
from milter.checks.dmarc import MAX_WALK_QUERIES, POLICIES, Identifier, evaluate, parse_record
from spam_model.reading.message import read_mail
from tests.support.zone import Zone

BANK, NEWS, DEEP = "bank.test", "news.bank.test", "eu.news.bank.test"
REJECT = {BANK: "p=reject"}


def zone(records, silent=()):
    texts = {f"_dmarc.{name}": [f"TXT v=DMARC1; {tags}"] for name, tags in records.items()}
    return Zone({NEWS: ["MX mx.test"], **texts}, silent)


def dkim(domain, is_sure=True):
    return Identifier("dkim", domain, is_sure)


@pytest.mark.parametrize(
    ("records", "author", "policy"),
    [
        ({}, NEWS, ""),
        ({BANK: " P = Reject ;; new=tag; adkim=x"}, BANK, "reject"),
        (REJECT, DEEP, "reject"),
        ({BANK: "p=reject; sp=none"}, BANK, "reject"),
        ({BANK: "p=reject; sp=none"}, DEEP, "none"),
        ({BANK: "p=none; sp=quarantine; np=reject"}, NEWS, "quarantine"),
        ({BANK: "p=none; sp=quarantine; np=reject"}, DEEP, "reject"),
        ({**REJECT, NEWS: "p=none"}, NEWS, "none"),
        ({**REJECT, NEWS: "p=none"}, DEEP, "reject"),
        ({**REJECT, NEWS: "p=none; psd=n"}, DEEP, "none"),
        ({BANK: "p=reject; psd=y", NEWS: "p=none"}, DEEP, "none"),
        ({NEWS: "p=quarantine"}, DEEP, "quarantine"),
        ({"test": "p=none; sp=reject; psd=y"}, BANK, "reject"),
        ({"test": "p=reject; psd=y", BANK: "p=none"}, NEWS, "none"),
        # By RFC 7489 this record is not Jo's. By RFC 9989 the host's signature would be aligned.
        ({"github.io": "p=reject"}, "jo.github.io", ""),
        ({BANK: "p=reject; t=y"}, BANK, "quarantine"),
        ({BANK: "p=reject; pct=99"}, NEWS, "quarantine"),
        ({BANK: "p=quarantine; pct=0"}, BANK, "none"),
        ({BANK: "p=none; t=y"}, BANK, "none"),
        ({BANK: "p=reject; pct=100; t=n"}, BANK, "reject"),
        ({BANK: "p=reject; pct=half"}, BANK, "reject"),
        ({BANK: "p=block"}, BANK, ""),
        ({BANK: "p=reject; sp=block; rua=mailto:a@bank.test"}, BANK, "none"),
        ({BANK: "rua=nobody"}, BANK, ""),
    ],
)
def test_which_policy_applies(records, author, policy):
    found = evaluate(zone(records), author, [])
    assert (found.result, found.policy) == ("fail" if policy else "none", policy)


@pytest.mark.parametrize(
    ("texts", "policy"),
    [
        (["v=DMARC1; p=none", "v=spf1 -all"], "none"),
        (["v=DMARC1; p=none", "v=DMARC1; p=quarantine"], "reject"),
        (["v=dmarc1; p=none"], "reject"),
        (["v=DMARC10; p=none"], "reject"),
        (["p=none; v=DMARC1"], "reject"),
    ],
)
def test_the_walk_goes_on_past_what_is_not_one_record(texts, policy):
    ask = zone(REJECT)
    ask.records[f"_dmarc.{NEWS}"] = [f"TXT {text}" for text in texts]
    assert evaluate(ask, NEWS, []).policy == policy


@pytest.mark.parametrize(
    ("records", "author", "signer", "result"),
    [
        (REJECT, BANK, DEEP, "pass"),
        (REJECT, DEEP, "mail.bank.test", "pass"),
        (REJECT, BANK, "evilbank.test", "fail"),
        (REJECT, BANK, "bank.test.evil.test", "fail"),
        ({BANK: "p=reject; adkim=s"}, BANK, BANK, "pass"),
        ({BANK: "p=reject; adkim=s"}, NEWS, BANK, "fail"),
        ({BANK: "p=reject; aspf=s"}, NEWS, BANK, "pass"),
        ({BANK: "p=reject; psd=n"}, BANK, DEEP, "pass"),
        ({**REJECT, NEWS: "p=reject; psd=n"}, BANK, DEEP, "fail"),
        ({**REJECT, NEWS: "p=reject; psd=n"}, DEEP, BANK, "fail"),
        ({**REJECT, NEWS: "p=reject; psd=n"}, DEEP, NEWS, "pass"),
        ({BANK: "p=reject; psd=y"}, NEWS, DEEP, "pass"),
        ({BANK: "p=reject; psd=y"}, NEWS, "mail.bank.test", "fail"),
        ({BANK: "p=reject; psd=y"}, BANK, NEWS, "fail"),
        ({"a.co.uk": "p=reject"}, "a.co.uk", "b.co.uk", "fail"),
        ({"jo.github.io": "p=reject"}, "jo.github.io", "al.github.io", "fail"),
    ],
)
def test_alignment(records, author, signer, result):
    assert evaluate(zone(records), author, [dkim(signer)]).result == result


@pytest.mark.parametrize(
    ("tags", "silent", "author", "identifiers", "result"),
    [
        ("", BANK, BANK, [], "temperror"),
        ("", "x.test", BANK, [dkim(BANK, False)], "temperror"),
        ("", "x.test", BANK, [dkim(NEWS, False), dkim(BANK)], "pass"),
        ("", "evil.test", BANK, [dkim("evil.test", False), dkim("a.evil.test")], "fail"),
        ("adkim=s", NEWS, BANK, [dkim(NEWS, False)], "fail"),
        ("", "_dmarc.test", NEWS, [], "fail"),
        ("sp=none; np=reject", ("A", NEWS), NEWS, [dkim(BANK)], "pass"),
        ("psd=y", "evil.bank.test", NEWS, [dkim("evil.bank.test", False)], "fail"),
        ("psd=y", "evil.bank.test", BANK, [dkim("evil.bank.test")], "fail"),
        ("", "a+b.bank.test", "a+b.bank.test", [], "fail"),
    ],
)
def test_silent_servers(tags, silent, author, identifiers, result):
    ask = zone({BANK: f"p=reject; {tags}"}, [silent])
    assert evaluate(ask, author, identifiers).result == result


def test_the_milder_policy_holds_while_existence_is_unknown():
    ask = zone({BANK: "p=quarantine; np=reject"}, [("A", DEEP)])
    assert evaluate(ask, DEEP, []).policy == "quarantine"


def test_a_domain_with_no_record_is_verified_under_a_silent_suffix():
    found = evaluate(zone({}, ["_dmarc.test"]), BANK, [dkim(NEWS)])
    assert (found.result, found.aligned) == ("none", [dkim(NEWS)])


@pytest.mark.parametrize("labels", [20, 122])
def test_a_deep_name_takes_few_queries_and_escapes_nothing(labels):
    ask = zone(REJECT)
    assert evaluate(ask, "a." * labels + BANK, []).policy == "reject"
    assert len(set(ask.asked)) <= MAX_WALK_QUERIES


def test_the_parser_never_raises():
    pieces = [*";;= \t\0\xe9\xb2,0", *POLICIES, ";p=", ";sp=", ";pct=", ";t=y", ";rua=", "a:b"]
    chance, seen = random.Random(1), set()
    for _ in range(5000):
        record = parse_record(("v=DMARC1" + "".join(chance.choices(pieces, k=6)),))
        seen.update(record.policies if record else ())
    assert seen == set(POLICIES)


def authors(header):
    return author_domains(read_mail(f"{header}\nSubject: Hello\n\nText\n".encode()))


def junk(letter, count=8):
    return ", ".join(f"x@{letter}{number}.test" for number in range(count))


@pytest.mark.parametrize(
    "value",
    [
        "Ann@BANK.test.",
        '"Lee, Ann" <ann@bank.test>',
        "Lee, Ann <ann@bank.test>",
        "ann@bank.test (ann@home.test)",
        '"ann@home.test via Forms" <form@bank.test>',
        "ann@home.test <form@bank.test>",
        "Lee, Ann ann@home.test <form@bank.test>",
        "Ann@Work <ann@bank.test>",
        "=?utf-8?q?ann=40home.test?= <form@bank.test>",
        "=?utf-8?q?Ann_=3Cann=40bank.test=3E?=",
        '"ann@home.test"@bank.test',
        "Ann\n <@relay.test:ann@bank.test>",
        "Team: ann@bank.test, bob@bank.test;",
        "ann@ｂank。test",
    ],
)
def test_an_honest_from_has_one_author(value):
    assert authors(f"From: {value}") == ([BANK], True)


@pytest.mark.parametrize(
    "header",
    [
        "From: x@evil.test\nFrom: ceo@bank.test",
        "From: x@evil.test\nFROM : ceo@bank.test",
        "From: x@evil.test\nX: y\rFrom: ceo@bank.test",
        "From:\nFrom: ceo@bank.test",
        "From: ceo@bank.test, <x@evil.test>",
        "From: <ceo@bank.test> <x@evil.test>",
        "From: <ceo@bank.test> x@evil.test",
        "From: ceo@bank.test@evil.test",
        "From: ceo@bank.test <@evil.test>",
        "From: <ceo@bank.te(x)st>",
        "From: a@evil.test <ceo@bank.te st>",
        'From: "ceo@bank.test" <x@localhost>',
        f"From: ceo@bank.test, {junk('a', 300)}",
        f"From: {junk('a', 300)}, ceo@bank.test",
        f"From: {junk('a')}\nFrom: ceo@bank.test, {junk('b')}",
        "".join(f"From: x@a{n}.test\n" for n in range(30)) + f"From: ceo@bank.test, {junk('b')}",
        "From: x\n" * 30 + "From: ceo@bank.test" + "\nFrom: x" * 30,
    ],
    ids=lambda header: header[:50],
)
def test_a_forged_from_is_answered_for_and_earns_no_pass(header):
    domains, is_one = authors(header)
    assert BANK in domains
    assert not is_one or domains == [BANK]
    assert len(domains) <= MAX_AUTHOR_DOMAINS


@pytest.mark.parametrize("header", ["To: a@bank.test", "From: <>", "From: MAILER-DAEMON@host"])
def test_a_from_with_no_domain(header):
    assert authors(header) == ([], False)


def test_any_from_gives_few_domains_and_a_pass_only_to_the_author():
    pieces = [*'<>()",;:@\\ .', "\nFrom: ", "ceo@bank.test", "x@evil.test", "<a@b.test>", "é", "＠"]
    chance, passes = random.Random(1), 0
    for _ in range(2000):
        mail = read_mail(f"From: {''.join(chance.choices(pieces, k=7))}\n\nText".encode())
        domains, is_one = author_domains(mail)
        passes += is_one
        assert len(domains) <= MAX_AUTHOR_DOMAINS
        if "." in (own := mail.author.rpartition("@")[2]):
            assert domains[0] == own, mail.headers
        assert not is_one or (domains == [own] and len(mail.headers["from"]) == 1)
    assert passes


def test_a_domain_is_looked_up_in_punycode():
    assert authors("From: a@Bücher.test, b@xn--bcher-kva.test") == (["xn--bcher-kva.test"], True)
