"""Headers as OpenDKIM 2.11, OpenDMARC 1.4 and policyd-spf 3.0 write them, and forgeries of them."""

from itertools import product

import pytest

from milter.checks.auth_results import BORDER
from spam_model.findings import PASSES
from spam_model.reading import read_mail
from tests.support.samples import trusted_facts

MX, SPF = "mx.example.org", "spf.mx.example.org"
RECEIVED = "Received: from a.example.com by mx.example.org (Postfix) with ESMTP id 4F"
SIGNATURE = "DKIM-Signature: v=1; a=rsa-sha256; d=example.com; s=a; h=from;\n\tbh=AAAA; b=AAAA"
CLAIMS = [
    "spf=pass smtp.mailfrom=example.net",
    "dkim=pass header.d=example.net",
    "dmarc=pass header.from=example.net",
]


def results(name, text):
    return f"Authentication-Results: {name};\n\t{text}"


def opendkim(outcome, domain="example.net", name=MX):
    signature = f" (2048-bit key; unprotected) header.d={domain} header.i=@{domain} header.b=a/b"
    return results(name, f"dkim={outcome}{signature * (outcome != 'none')};\n\tdkim-atps=neutral")


def policyd(outcome, domain="example.net", user="ann"):
    detail = f"client-ip=192.0.2.1; helo=a.example; envelope-from={user}@{domain}; receiver=b"
    return results(SPF, f"spf={outcome} (mailfrom) smtp.mailfrom={domain} ({detail})")


def opendmarc(outcome, spf=None):
    verdict = results(MX, f"dmarc={outcome} (p=none dis=none) header.from=example.net")
    return f"{verdict}\n{results(MX, f'spf={spf} smtp.mailfrom=example.net')}" if spf else verdict


BORDER_FIELD = results(BORDER, "auth=none")


def facts(*fields, sender="", author="ann@example.net", line_end="\n"):
    raw = "\n".join([*filter(None, fields), f"From: {author}", "", "Hello"])
    return trusted_facts(read_mail(raw.replace("\n", line_end).encode()), {MX, SPF}, sender)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ([opendkim("pass"), policyd("pass")], "DKIM_PASS SPF_PASS"),
        ([opendkim("none"), policyd("pass"), BORDER_FIELD, RECEIVED], "SPF_PASS"),
        ([opendkim("pass", name=f"{MX}/4F"), policyd("fail")], "DKIM_PASS SPF_FAIL"),
        ([policyd("fail"), opendkim("pass"), RECEIVED], "DKIM_PASS SPF_FAIL"),
        ([results(SPF, "none"), opendkim("pass")], "DKIM_PASS"),
        ([RECEIVED, opendkim("pass"), SIGNATURE], "DKIM_PASS"),
        ([opendmarc("pass", "fail"), opendkim("pass")], "DMARC_PASS DKIM_PASS SPF_FAIL"),
        ([opendmarc("pass"), "DKIM-Filter: x", opendkim("none"), policyd("pass")],
         "DMARC_PASS SPF_PASS"),
        ([opendmarc("pass"), opendkim("none"), "Received-SPF: Pass (mailfrom)"], "DMARC_PASS"),
        ([opendkim("fail"), policyd("pass"), SIGNATURE], "DKIM_FAIL SPF_PASS"),
        ([opendkim("fail", "example.com")], ""),
        ([results(MX, f"dkim=fail header.d=example.net; {CLAIMS[1]}")], "DKIM_PASS"),
    ],
)  # fmt: skip
def test_real_results_count(fields, expected, line_end):
    assert facts(*fields, line_end=line_end) == set(expected.split())


def test_a_forged_header_changes_nothing_whatever_the_real_ones_say():
    dmarc_headers = ["", opendmarc("none"), opendmarc("fail", "fail"), opendmarc("none", "none")]
    dkim_headers = [opendkim("none"), opendkim("fail"), opendkim("pass", "example.com")]
    spf_headers = [policyd("fail"), policyd("none"), policyd("pass", "example.com")]
    spf_headers += [results(SPF, "none"), results(SPF, "spf=pass smtp.helo=example.com")]
    set_ups = [
        *product(dmarc_headers, dkim_headers, spf_headers),
        *product(spf_headers, dmarc_headers, dkim_headers),
        *product(dmarc_headers, dkim_headers, [RECEIVED]),  # no SPF header, in a stored message
        *product(dmarc_headers, ["", *dkim_headers], [BORDER_FIELD]),  # and for a milter
    ]
    claims = [*CLAIMS, "; ".join(CLAIMS)]
    for real, name, claim in product(set_ups, [MX, SPF, f"{SPF}/4F"], claims):
        found = facts(*real, results(name, claim))
        assert found == facts(*real) and PASSES.isdisjoint(found), (real, name, claim)


@pytest.mark.parametrize(
    "trap",
    [
        "DKIM-Signature: junk",
        SIGNATURE.replace("s=a; ", ""),
        SIGNATURE.replace("s=a", "s=a..b"),
        SIGNATURE.replace("example.com", "example.net(.example.com"),
        SIGNATURE + "; t=-1",
        SIGNATURE + "; i=a=3B=20dkim=3Dpass=20header.d=3Dexample.net=20header.i=3D@example.com",
        'Return-Path: <"a@example.net;"@a.example.com>',
        "X;Y: z",
        "X-Pad: a\n" * 9000 + "X-Pad: a",
    ],
    ids=lambda trap: trap[-30:],
)
def test_nothing_passes_beside_what_silences_or_misleads_a_verifier(trap):
    assert facts(opendkim("pass"), policyd("fail"), trap) == {"SPF_FAIL"}


@pytest.mark.parametrize(
    "flaw", [" x.y=z", " header.s=a..b", " header.s=a.; a=b", ";;", " (c)" * 600, " version=1"]
)
def test_a_header_that_opendkim_cannot_remove_is_doubted_beside_a_foreign_signature(flaw):
    assert facts(results(MX, CLAIMS[1]), SIGNATURE) == {"DKIM_PASS"}
    assert not facts(results(MX, CLAIMS[1] + flaw), SIGNATURE)


@pytest.mark.parametrize("text", ["smtp.mailfrom=example.net", *(f"; {c}" for c in CLAIMS)])
def test_an_envelope_sender_cannot_add_to_a_real_header(text):
    header = policyd("pass", "example.com", user=f"a) {text} (")
    assert not facts(opendkim("none"), header)
    assert not facts(header, sender=f'"a) {text} ("@example.com')


@pytest.mark.parametrize("forged", [results(SPF, CLAIMS[0]), "Received-SPF: pass"])
def test_a_dmarc_pass_that_may_rest_on_a_forged_one_does_not_count(forged):
    assert facts(opendmarc("pass"), opendkim("none"), policyd("fail"), forged) == {"SPF_FAIL"}


@pytest.mark.parametrize("suffix", ["xn--55qx5d.cn", "公司.cn", "co.uk", "github.io"])
def test_one_owner_under_a_suffix_does_not_vouch_for_another(suffix):
    assert not facts(opendkim("pass", f"eve.{suffix}"), author=f"ann@bank.{suffix}")
    assert facts(opendkim("pass", f"mail.bank.{suffix}"), author=f"ann@bank.{suffix}")
