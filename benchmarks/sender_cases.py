"""Mail on which two verifiers might differ, and the DNS records that it needs."""

from base64 import b64encode
from pathlib import Path

import dkim
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_private_key,
)

from benchmarks.processes import measure
from tests.support import sender_scenarios
from tests.support.sender_scenarios import HOSTS, LETTER, Arrival, four_ways
from tests.support.signing import key_records, signed
from tests.support.unbound import txt

SILENT = ("silent.test", "_domainkey.slow-keys.test", "_dmarc.slow-policy.test")
STRANGER = "mail.forger.test"
_OWN = f"ip4:{HOSTS['mail.bank.test']}"
# A domain with an SPF record also has keys. unbound would give out those of a silent one too.
_SPF = {
    "soft.test": "~all",
    "neutral.test": "?all",
    "typo.test": "ip4:203.0.113 -all",
    "unknown-term.test": "ipv4:203.0.113.9 -all",
    "loop.test": "include:loop.test -all",
    "lost.test": "include:nowhere.test -all",
    "voids.test": f"a:a.nowhere.test a:b.nowhere.test a:c.nowhere.test {_OWN} -all",
    "many.test": f"{'a:mail.club.test ' * 11}{_OWN} -all",
    "includes.test": "include:college.test include:bank.test -all",
    "redirect.test": "redirect=bank.test",
    "mx.test": "mx -all",
    "macro.test": "exists:%{ir}.%{l}.%{d} -all",
    "six.test": "ip6:2001:db8:1::/48 -all",
    "slow-include.test": "include:silent.test -all",
    **dict.fromkeys(
        (
            *("mail.bank.test", "news.bank.test", "strict.test", "news.strict.test", "twice.test"),
            *("sub.test", "half.test", "trial.test", "watch.test", "mild.test", "open.test"),
            *("two-policies.test", "slow-keys.test", "slow-policy.test"),
        ),
        f"{_OWN} -all",
    ),
}
_DMARC = dict.fromkeys((name for name in _SPF if name.count(".") == 1), "p=reject") | {
    "strict.test": "p=reject; adkim=s; aspf=s",
    "sub.test": "p=reject; sp=none; np=reject",
    "half.test": "p=reject; pct=0",
    "trial.test": "p=reject; t=y",
    "watch.test": "p=none",
    "mild.test": "p=quarantine",
    "no-spf.test": "p=reject",
}
_MORE = {
    "twice.test": [txt("v=spf1 -all")],
    "_dmarc.two-policies.test": [txt("v=DMARC1; p=none")],
    "mx.test": ["MX 10 mail.bank.test."],
    "9.113.0.203.ann.macro.test": ["A 127.0.0.2"],
    "www.sub.test": ["A 203.0.113.80"],
    "rsa._domainkey.gone.bank.test": [txt("v=DKIM1; p=")],
}


def _letter(domain: str) -> bytes:
    return LETTER.replace(b"ann@bank.test", b"ann@%b" % domain.encode())


def _unsigned(domain: str, helo: str = "mail.bank.test", address: str = "") -> Arrival:
    return Arrival(_letter(domain), f"ann@{domain}", helo, address)


def _by_dkim_alone(message: bytes) -> Arrival:
    return Arrival(message, "ann@college.test", "mail.college.test")


def _weakly_signed(folder: Path) -> tuple[bytes, str]:
    """And the key's record. `cryptography` makes no key this small."""
    measure(["openssl", "genrsa", "-traditional", "-out", path := folder / "weak.pem", "512"])
    public = load_pem_private_key(private := path.read_bytes(), None).public_key()
    key = b64encode(public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()
    return dkim.sign(LETTER, b"weak", b"bank.test", private) + LETTER, txt(f"v=DKIM1; p={key}")


def cases_and_records(folder: Path) -> tuple[dict[str, Arrival], dict[str, list[str]]]:
    weak, weak_key = _weakly_signed(folder)
    records = sender_scenarios.records() | key_records(*_SPF.keys() - {"slow-keys.test"})
    records["weak._domainkey.bank.test"] = [weak_key]
    texts = {name: f"v=spf1 {terms}" for name, terms in _SPF.items()}
    texts |= {f"_dmarc.{name}": f"v=DMARC1; {tags}" for name, tags in _DMARC.items()}
    del texts["_dmarc.open.test"], texts["_dmarc.slow-policy.test"]
    for name, own in [*((name, [txt(text)]) for name, text in texts.items()), *_MORE.items()]:
        records[name] = records.get(name, []) + own
    return four_ways() | _spf_cases() | _dkim_cases(weak) | _dmarc_cases(), records


def _spf_cases() -> dict[str, Arrival]:
    return {
        "SPF: ~all": _unsigned("soft.test"),
        "SPF: ?all": _unsigned("neutral.test"),
        "SPF: no record": _unsigned("no-spf.test"),
        "SPF: two records": _unsigned("twice.test"),
        "SPF: a malformed address": _unsigned("typo.test"),
        "SPF: an unknown mechanism": _unsigned("unknown-term.test"),
        "SPF: includes itself": _unsigned("loop.test"),
        "SPF: includes no record": _unsigned("lost.test"),
        "SPF: three empty answers": _unsigned("voids.test"),
        "SPF: eleven look-ups": _unsigned("many.test"),
        "SPF: include": _unsigned("includes.test"),
        "SPF: redirect": _unsigned("redirect.test"),
        "SPF: mx": _unsigned("mx.test"),
        "SPF: exists, with macros": _unsigned("macro.test"),
        "SPF: IPv6, listed": _unsigned("six.test", address="2001:db8:1::9"),
        "SPF: IPv6, not listed": _unsigned("six.test", address="2001:db8:2::9"),
        "SPF: null sender": Arrival(LETTER, ""),
        "SPF: null sender, forged HELO": Arrival(LETTER, "", address=HOSTS[STRANGER]),
        "SPF: a silent include": _unsigned("slow-include.test"),
    }


def _dkim_cases(weak: bytes) -> dict[str, Arrival]:
    def by_bank(**options: object) -> bytes:
        return signed(LETTER, "bank.test", **options)

    true, simple = by_bank(), by_bank(forms="simple/simple")
    messages = {
        "Ed25519": by_bank(selector="ed"),
        "simple/simple": simple,
        "simple, a space added": simple.replace(b"Subject: ", b"Subject:  "),
        "relaxed, a space added": true.replace(b"Subject: ", b"Subject:  "),
        "Subject changed": true.replace(b"Tuesday", b"Monday"),
        "body changed": true + b"Pay here.\r\n",
        "l=": by_bank(length=True),
        "l=, text added": by_bank(length=True) + b"Pay here.\r\n",
        "a second From": b"From: boss@bank.test\r\n" + by_bank(include_headers=[b"from"]),
        "a second Subject": b"Subject: Pay here\r\n" + true,
        "an unsigned header added": b"X-Note: seen\r\n" + true,
        "a 512-bit key": weak,
        "rsa-sha1": by_bank(signature_algorithm=b"rsa-sha1"),
        "no key": signed(LETTER, "keyless.bank.test"),
        "a revoked key": signed(LETTER, "gone.bank.test"),
        "a good and a bad signature": signed(LETTER + b"x", "bank.test")[: -len(LETTER) - 1] + true,
        "a stranger's signature": signed(LETTER, "forger.test"),
        "a silent key server": signed(_letter("slow-keys.test"), "slow-keys.test"),
        "a stranger's silent key server": signed(LETTER, "silent.test"),
    }
    return {f"DKIM: {name}": _by_dkim_alone(message) for name, message in messages.items()}


def _dmarc_cases() -> dict[str, Arrival]:
    strict = _letter("strict.test")
    cases = {
        "signed by a subdomain": _by_dkim_alone(signed(LETTER, "news.bank.test")),
        "signed by the parent": _by_dkim_alone(signed(_letter("news.bank.test"), "bank.test")),
        "SPF of a subdomain": Arrival(LETTER, "ann@news.bank.test"),
        "adkim=s, itself": _by_dkim_alone(signed(strict, "strict.test")),
        "adkim=s, a subdomain": _by_dkim_alone(signed(strict, "news.strict.test")),
        "aspf=s, a subdomain": Arrival(strict, "ann@news.strict.test"),
        "a forged subdomain": _unsigned("news.bank.test", STRANGER),
        "sp=none": _unsigned("www.sub.test", STRANGER),
        "np=reject": _unsigned("absent.sub.test", STRANGER),
        "p=none": _unsigned("watch.test", STRANGER),
        "p=quarantine": _unsigned("mild.test", STRANGER),
        "pct=0": _unsigned("half.test", STRANGER),
        "t=y": _unsigned("trial.test", STRANGER),
        "no record": _unsigned("open.test", STRANGER),
        "two records": _unsigned("two-policies.test", STRANGER),
        "a silent server": _unsigned("slow-policy.test", STRANGER),
        "a stranger's silent SPF server": Arrival(LETTER, "ann@silent.test", STRANGER),
    }
    return {f"DMARC: {name}": arrival for name, arrival in cases.items()}
