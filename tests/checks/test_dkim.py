"""DKIM, against dkimpy's signatures and its verdicts."""

import random
import time
from base64 import b64decode, b64encode
from hashlib import sha256

import dkim
import pytest
from asn1crypto.keys import PublicKeyInfo, RSAPublicKey
from dkim.canonicalization import Relaxed, Simple

from milter.checks.dkim import canonical, keys
from milter.checks.dkim.message import MAX_FIELDS, MAX_OTHER_KEYS, Candidate, examine
from tests.support.signing import key_pair, signed
from tests.support.zone import Zone

BANK = "bank.test"
MESSAGE = b"From: Ann <ann@bank.test>\r\nTo: bob@site.test\r\nSubject: Rates\r\n\r\nThey rose.\r\n"
FORMS = [f"{head}/{body}" for head in ("simple", "relaxed") for body in ("simple", "relaxed")]
NAMES = [b"To", b"Subject", b"Date", b"X-Tag", b"X-Tag", b"List-Id", b"cc"]
WORDS = [b"a", b"word", b" ", b"  ", b"\t", b" \t ", b"\xc3\xa9", b"\xff", b":", b";", b"b=", b"."]
CHANGES = [b"", b" ", b"\t", b"x", b"\r\n", b"\r\n ", b"\xe9"]


def zone(record=None):
    records = {selector: record or key_pair(selector)[1] for selector in ("rsa", "ed")}
    return Zone({f"{s}._domainkey.{BANK}": [f"TXT {text}"] for s, text in records.items()})


def outcomes(message, ask=None, now=0, is_cut=False):
    found = examine(message, BANK.__eq__, now, is_cut)
    return [keys.verify(ask or zone(), e) if isinstance(e, Candidate) else e for e in found]


def results(*arguments, **options):
    return [outcome.result for outcome in outcomes(*arguments, **options)]


def with_tags(tags):
    """dkimpy has no option for these, so they go in as it writes the field."""

    class Signer(dkim.DKIM):
        def gen_header(self, fields, *others):
            merged = dict(fields[:-1]) | {k.encode(): v.encode() for k, v in tags.items()}
            return super().gen_header([*merged.items(), fields[-1]], *others)

    return Signer(MESSAGE).sign(b"rsa", BANK.encode(), key_pair("rsa")[0]) + MESSAGE


def generated(chance, size=0):
    def text(*others):
        return b"".join(chance.choices([*WORDS, *others], k=chance.randrange(9)))

    fields = [name + b":" + text(b"\r\n x", b"\r\n\ty") for name in NAMES if chance.random() < 0.7]
    fields.insert(chance.randint(0, len(fields)), b"From: ann@bank.test")
    lines = [text(b"\r.", b"\x0c") + b"\r\n" for _ in range(chance.randrange(6))]
    body = b"".join(lines)
    body = body * (size // (len(body) or 1) + 1) + chance.choice([b"", b"\r\n" * 3, b" \r\n", b"z"])
    names = [b"from", *chance.choices([*NAMES, b"from", b"absent"], k=chance.randrange(10))]
    message = b"\r\n".join([*fields, b"", body])
    selector = chance.choice(["rsa", "ed", "ed"])
    return signed(message, BANK, selector, chance.choice(FORMS), include_headers=names)


def altered(chance, message):
    lines = message.split(b"\r\n")
    line, at = chance.randrange(len(lines)), chance.randrange(len(message))
    match chance.randrange(7):
        case 0:
            lines.insert(line, lines[line])
        case 1:
            del lines[line]
        case 2:
            lines[line] = chance.choice([lines[line] + b" ", lines[line].upper()])
        case 3:
            lines.insert(0, chance.choice([*NAMES, b"From"]) + b": added")
        case 4:
            lines += chance.choice([[b""], [b" ", b""], [b"footer", b""]])
        case _:
            at = chance.choice([at, max(0, len(message) - 1 - at % 150)])
            return message[:at] + chance.choice(CHANGES) + message[at + chance.randrange(2) :]
    return b"\r\n".join(lines)


def dkimpy_passes(message):
    def key(name, timeout):
        return "".join(zone()("TXT", name.decode().lower().rstrip(".")).records).encode()

    try:
        return dkim.verify(message, dnsfunc=key)
    except Exception:  # it raises many kinds for a malformed message
        return False


def difference(message):
    """Why dkimpy's verdict is another than ours, or "" if it is the same."""
    ours = outcomes(message)
    passes = bool(ours) and ours[-1].result == "pass"
    if passes == dkimpy_passes(message):
        return ""
    if not passes:
        return ours[0].why if ours else "unexplained"
    if not message.endswith(b"\n") and dkimpy_passes(message + b"\r\n"):
        return "dkimpy keeps the spaces of a last line with no line end"
    head = message.replace(b"\r\n", b"\n").partition(b"\n\n")[0]
    if any(line.partition(b":")[0][-1:].isspace() for line in head.split(b"\n") if b":" in line):
        return "dkimpy refuses a space before a colon"
    if head.lower().count(b"\nfrom:") > 1:
        return "dkimpy refuses an identical second From"
    return "unexplained"


@pytest.mark.parametrize("seed", range(4))
def test_generated_and_altered_messages_get_dkimpys_verdict(seed):
    chance = random.Random(seed)
    for size in [canonical.PIECE_BYTES, *[0] * 40]:
        message = generated(chance, size)
        assert results(message) == results(message.replace(b"\r\n", b"\n")) == ["pass"]
        for _ in range(1 if size else 4):
            why = difference(changed := altered(chance, message))
            assert not why or why.startswith(("dkimpy", "a second", "the header is")), changed


@pytest.mark.parametrize("piece_bytes", [1, 2, 5, 1000])
def test_a_body_hash_does_not_depend_on_where_pieces_end(monkeypatch, piece_bytes):
    monkeypatch.setattr(canonical, "PIECE_BYTES", piece_bytes)
    chance = random.Random(piece_bytes)
    for _ in range(300):
        body = b"".join(chance.choices([b"a", b" ", b"\t", b"\r\n", b"\r"], k=chance.randrange(14)))
        body += b"\r\n" * chance.choice([1, 128, 129]) + chance.choice([b"", b" \r\n"])
        for form in (Simple, Relaxed):
            expected = form.canonicalize_body(body)
            ours = canonical.hash_body(b"x" + body, 1, form is Relaxed)
            assert ours == (sha256(expected).digest(), len(expected)), body


@pytest.mark.parametrize(
    ("above", "result"),
    [
        (b"From: ceo@bank.test", "fail"),  # dkimpy signs From once more than it is there
        (b"Subject: Pay now", "policy"),
        (b"SUBJECT : Pay now", "policy"),
        (b"To: all@site.test", "policy"),
        (b"Subject:  Rates", "pass"),
        (b"Received: by a relay", "pass"),
        (b"no field", "permerror"),
        (b" folded", "permerror"),
        (b"X: y\rSubject: Pay now", "permerror"),
        (b"X: y\0", "permerror"),
        pytest.param(b"X: y\r\n" + b"x" * 200_000, "permerror", id="long line"),
        pytest.param(b"X:\r\n" * MAX_FIELDS + b"X:", "permerror", id="many fields"),
    ],
)
def test_a_line_added_above(above, result):
    assert results(above + b"\r\n" + signed(MESSAGE, BANK)) == [result]


def test_an_unsigned_second_from_is_refused():
    message = signed(MESSAGE, BANK, include_headers=[b"from"])
    assert results(b"From: ceo@bank.test\r\n" + message) == ["policy"]


@pytest.mark.parametrize("message", [b"", b"\r\n", MESSAGE, b"no field\r\n" + MESSAGE])
def test_unsigned_mail_has_no_result(message):
    assert results(message) == []


def test_a_length_must_cover_the_whole_body():
    message = signed(MESSAGE, BANK, length=True)
    assert results(message) == results(message + b"\r\n") == ["pass"]
    assert results(message + b"Pay now.\r\n") == ["policy"]
    assert results(message[:-4]) == ["fail"]


def test_what_cannot_be_checked_is_no_failure():
    message = signed(MESSAGE, BANK)
    assert results(message[:-4], is_cut=True) == ["neutral"]
    assert results(message, Zone(silent=[BANK])) == ["temperror"]


def test_sha1_is_refused():
    assert results(signed(MESSAGE, BANK, signature_algorithm=b"rsa-sha1")) == ["policy"]


@pytest.mark.parametrize(
    ("tags", "result"),
    [
        ({"t": "1", "x": "9999999999"}, "pass"),
        ({"t": "1", "x": "2"}, "policy"),
        ({"t": "9999999999", "x": "9999999998"}, "permerror"),
        ({"x": "-1"}, "permerror"),
        ({"d": "BANK.test", "i": "ann@News.bank.test", "new": "tag"}, "pass"),
        ({"i": "@evilbank.test"}, "permerror"),
        ({"v": "2"}, "permerror"),
        ({"a": "rsa-md5"}, "permerror"),
        ({"c": "loose"}, "permerror"),
        ({"q": "http"}, "permerror"),
        ({"h": "to:subject"}, "permerror"),
        ({"s": "a..b"}, "permerror"),
        ({"s": "ed"}, "permerror"),
        ({"s": "absent"}, "permerror"),
        ({"z": "1; z=2"}, "permerror"),
    ],
)
def test_signature_tags(tags, result):
    assert results(with_tags(tags), now=time.time()) == [result]


@pytest.mark.parametrize(
    ("record", "result"),
    [
        ("p={key}", "pass"),
        ("v=DKIM1; h=sha1:sha256; s=email; t=y:s; n=note; p= {key} ;", "pass"),
        ("p={bare}", "pass"),
        ("v=DKIM1; p=", "permerror"),
        ("v=DKIM2; p={key}", "permerror"),
        ("h=sha1; p={key}", "permerror"),
        ("s=tlsrpt; p={key}", "permerror"),
        ("k=ed25519; p={key}", "permerror"),
        ("p={key}; p={key}", "permerror"),
        ("p={bits[1023]}", "policy"),
        ("p={bits[1024]}", "fail"),
        ("p={bits[8193]}", "permerror"),
    ],
)
def test_key_records(record, result):
    key = key_pair("rsa")[1].partition("p=")[2]
    bare = b64encode(PublicKeyInfo.load(b64decode(key))["public_key"].parsed.dump()).decode()
    bits = {
        n: b64encode(RSAPublicKey({"modulus": 2**n - 1, "public_exponent": 65537}).dump()).decode()
        for n in (1023, 1024, 8193)
    }
    ask = zone(record.format(key=key, bare=bare, bits=bits))
    assert results(signed(MESSAGE, BANK), ask) == [result]


def test_a_key_may_forbid_subdomains():
    message = signed(MESSAGE, BANK, identity=b"@news.bank.test")
    assert results(message) == ["pass"]
    assert results(message, zone(key_pair("rsa")[1] + "; t=s")) == ["permerror"]


def test_a_diffie_hellman_key_is_never_loaded(monkeypatch):
    monkeypatch.setattr(keys, "load_der_public_key", pytest.fail)
    algorithm = {"algorithm": "dh", "parameters": {"p": 2**4423 - 1, "g": 2, "q": 3}}
    key = PublicKeyInfo({"algorithm": algorithm, "public_key": 5}).dump()
    assert keys.parse_keys((f"p={b64encode(key).decode()}",)) == []


@pytest.mark.parametrize("selector", ["rsa", "ed"])
def test_a_damaged_key_or_signature_raises_nothing(selector):
    chance, message = random.Random(1), signed(MESSAGE, BANK, selector)
    seen = set()
    for _ in range(600):
        record, changed = bytearray(key_pair(selector)[1].encode()), bytearray(message)
        damaged = chance.choice([record, changed])
        at = chance.randrange(len(damaged))
        damaged[at : at + chance.randrange(3)] = chance.choice([chance.randbytes(1), b"A", b";"])
        seen.update(results(bytes(changed), zone(record.decode("latin-1"))))
    assert seen >= {"fail", "permerror"}


@pytest.mark.parametrize(("above", "below"), [(5, 5), (3000, 0), (0, 3000), (9, 8), (1000, 1000)])
def test_other_domains_signatures_do_not_hide_the_authors(above, below):
    own, junk = (signed(MESSAGE, d).removesuffix(MESSAGE) for d in (BANK, "junk.test"))
    ask = zone()
    first, *_ = outcomes(junk * above + own + junk * below + MESSAGE, ask)
    assert (first.result, first.signature.domain) == ("pass", BANK)
    assert len(ask.asked) == 1 + MAX_OTHER_KEYS


def test_the_last_hop_is_verified_above_many_signatures():
    junk = signed(MESSAGE, "junk.test").removesuffix(MESSAGE)
    first, *_ = examine(signed(junk * 300 + MESSAGE, "list.test"), BANK.__eq__, 0)
    assert first.signature.domain == "list.test"


def test_a_signature_may_sign_an_earlier_one(monkeypatch):
    monkeypatch.setattr(dkim.DKIM, "SHOULD_NOT", ())
    message = signed(signed(MESSAGE, BANK), BANK, "ed", include_headers=["from", "dkim-signature"])
    assert results(message) == ["pass", "pass"]
