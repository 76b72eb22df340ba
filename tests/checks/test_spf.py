"""SPF, against pyspf's verdicts. benchmarks/conformance.py runs the public suite."""

import random
from ipaddress import ip_address

import pytest
import spf

from milter.checks.dns import Unanswered
from milter.checks.spf.evaluation import check_host
from milter.checks.spf.record import MAX_ASKING_TERMS, MAX_MACROS, parse_record
from tests.support.zone import Zone

CLIENTS = ["192.0.2.1", "192.0.2.77", "198.51.100.9", "2001:db8::1", "2001:db8:1::5"]
DOMAINS = ["a.test", "b.test", "c.test"]
HOSTS = {
    "mx.a.test": ["A 192.0.2.1", "AAAA 2001:db8::1"],
    "ann.a.test": ["A 198.51.100.9", "AAAA 2001:db8:1::4"],
    "1.2.0.192.a.test": ["A 127.0.0.2"],
    **{ip_address(client).reverse_pointer: ["PTR mx.a.test"] for client in CLIENTS},
}
TARGETS = [*DOMAINS, "mx.a.test", "MX.a.test.", "no.test", "slow.test", "%{l}.%{o}", "%{ir}.%{d2}"]
TARGETS += ["%{h}", "%{p}", "%{l1r-}.a.test", "%{S}.%{v}.test"]
TERMS = ["a", "mx", "ptr", "a/24", "mx//48", "a:{}", "a:{}/25//127", "mx:{}", "ptr:{}", "exists:{}"]
TERMS += ["include:{}", "include:b.test", "ip4:192.0.2.0/26", "ip4:198.51.100.9", "ip4:0.0.0.0/0"]
TERMS += ["ip6:2001:db8::/48", "ip6:2001:DB8:1::5", "all"]


def generated(chance):
    terms = [chance.choice(["", "", "-", "~", "?", "+"]) + t for t in chance.choices(TERMS, k=4)]
    terms = [*terms[chance.randrange(4) :], chance.choice(["", "-all", "redirect={}", "new={}"])]
    return " ".join(["v=spf1", *(term.format(chance.choice(TARGETS)) for term in terms)])


def mutated(chance, record):
    at = chance.randrange(len(record))
    new = chance.choice(["", *" :/.%{}=-019ar\t\xe9"])
    return record[:at] + new + record[at + chance.randrange(2) :]


def both_results(chance, mutate):
    records = [generated(chance) for _ in DOMAINS]
    if mutate:
        records[0] = mutated(chance, records[0])
    own = ["A 192.0.2.77", "AAAA 2001:db8::2", "MX mx.a.test", "TXT other"]
    texts = {name: [*own, f"TXT {text}"] for name, text in zip(DOMAINS, records, strict=True)}
    zone, client = Zone(HOSTS | texts, ["slow.test"]), chance.choice(CLIENTS)

    def look_up(name, kind, *_):
        try:
            found = zone(kind, name).records
        except Unanswered:
            raise spf.TempError("timeout") from None
        shaped = {"TXT": lambda text: [text.encode("latin-1")], "MX": lambda host: (10, host)}
        return [((name, kind), shaped.get(kind, str)(value)) for value in found]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spf, "DNSLookup", look_up)
        theirs = spf.check2(client, "ann@a.test", "mx.a.test")
    return check_host(zone, ip_address(client), "ann", "a.test", "mx.a.test"), theirs, records


def result(record, zone=None, local="ann", client="192.0.2.1"):
    zone = zone or Zone()
    zone.records = HOSTS | zone.records | {"a.test": [f"TXT v=spf1 {record}"]}
    return check_host(zone, ip_address(client), local, "a.test", "mx.a.test")


@pytest.mark.parametrize("mutate", [False, True])
def test_generated_records_get_pyspfs_result(mutate):
    chance, seen = random.Random(1), set()
    for _ in range(600):
        ours, (theirs, why), records = both_results(chance, mutate)
        seen.add(ours)
        if ours != theirs:
            # pyspf lets some bad syntax by, and meets these limits at a term that is not reached.
            is_early = any(w in why for w in ("trivial recursion", "Too many DNS", "Void lookup"))
            assert is_early or not parse_record((records[0],)).is_valid, (records, ours, why)
    assert seen >= {"pass", "fail", "softfail", "neutral", "permerror", "temperror"}


def test_the_parser_never_raises():
    chance, seen = random.Random(2), set()
    for _ in range(4000):
        record = parse_record((mutated(chance, mutated(chance, generated(chance))),))
        seen.add(record and record.is_valid)
    assert seen == {None, True, False}


@pytest.mark.parametrize(
    "term",
    [
        *["ip4:1.2.3", "ip4:1.2.03.4", "ip4:1.2.3.4/33", "ip4:1.2.3.4/08", "ip4:::1", "ip4"],
        *["ip6:1.2.3.4", "ip6:::1/129", "ip6:::1%1", "a/33", "a//129", "a:test", "a:b.123"],
        *["all:a.test", "include", "exists:%{x}.test", "a:%{d0}", "a:%.test", "new=%", "a\tmx"],
        "redirect=a.test redirect=a.test",
        "a:" + "%{l}" * (MAX_MACROS + 1),
        pytest.param("a:%{d" + "9" * 5000 + "}", id="huge count"),
        pytest.param("a " * 5000, id="huge record"),
    ],
)
def test_a_fault_after_the_match_spoils_the_record(term):
    assert result(f"+all {term}") == "permerror"


@pytest.mark.parametrize(
    ("written", "local", "name"),
    [
        ("%{ir}.%{v}.%{d2}", "ann", "1.2.0.192.in-addr.a.test"),
        ("%{lr-}.%{l1r-}.x.test", "strong-bad", "bad.strong.strong.x.test"),
        ("%{S}.x.test", "a+b", "a%2bb%40a.test.x.test"),
        ("%{l}.%{p}", "", "postmaster.mx.a.test"),
        ("%{l}%{l}x.test", "abc." * 20_000, "abc." * 61 + "x.test"),
        ("%{l1-}", "ann-", None),
        ("%{l}.x.test", "a" * 64, None),
    ],
    ids=range(7),
)
def test_macros(written, local, name):
    zone = Zone({name: ["A 127.0.0.2"]})
    assert result(f"exists:{written} -all", zone, local) == ("pass" if name else "fail")
    assert ("A", "a.test") not in zone.asked


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("a:ann.a.test " * 10 + "ip4:192.0.2.1", "pass"),
        ("a:ann.a.test " * 11 + "ip4:192.0.2.1", "permerror"),
        ("a:no.test " * 2 + "all", "pass"),
        ("a:no.test " * 3 + "all", "permerror"),
        ("include:a.test", "permerror"),
        ("redirect=no.test", "permerror"),
        ("include:slow.test all", "temperror"),
        ("mx:two.test -all", "pass"),
        ("mx:many.test all", "permerror"),
    ],
)
def test_limits_and_silence(record, expected):
    exchanges = {"two.test": ["MX slow.test", "MX mx.a.test"], "many.test": ["MX mx.a.test"] * 11}
    assert result(record, Zone(exchanges, ["slow.test"])) == expected


def test_a_clients_silent_reverse_zone_does_not_make_the_result_unknown():
    assert result("ptr -all") == "pass"
    assert result("ptr exists:%{p}.a.test -all", Zone(silent=["arpa"])) == "fail"


def test_terms_that_cannot_be_reached_are_not_kept():
    assert len(parse_record(("v=spf1" + " a" * 4000,)).mechanisms) == MAX_ASKING_TERMS + 1
