"""Our Authentication-Results header (RFC 8601). It holds no text of the sender's or from DNS,
other than names made of letters, digits, dots and dashes.
"""

import re
from collections.abc import Iterator

from milter.checks.authentication import Results
from milter.checks.recorded_findings import as_comment
from spam_model.findings import Findings

MAX_SIGNATURES_SHOWN = 6

_TOKEN = re.compile(r"[\w.-]{1,253}", re.ASCII)


def results_value(
    name: str, results: Results, findings: Findings, may_fail: bool, spf_may_fail: bool
) -> str:
    """Folded with bare LFs. A failure that counts as unknown is left out."""
    clauses = [name, *_dkim(results), *_client(results, spf_may_fail)]
    for dmarc in results.dmarc:
        if may_fail or dmarc.result != "fail":
            policy = f" (p={dmarc.policy})" if dmarc.policy else ""
            clauses.append(f"dmarc={dmarc.result}{policy}{_property('header.from', dmarc.author)}")
    return ";\n\t".join(clauses) + f"\n\t{as_comment(findings)}"


def _dkim(results: Results) -> Iterator[str]:
    outcomes = sorted(results.dkim, key=lambda outcome: outcome.result != "pass")
    for result, signature, why in outcomes[:MAX_SIGNATURES_SHOWN]:
        clause = f"dkim={result} ({why})" if why else f"dkim={result}"
        if signature:
            clause += _property("header.d", signature.domain)
            clause += _property("header.s", signature.selector)
        yield clause
    if not outcomes:
        yield "dkim=none"


def _client(results: Results, may_fail: bool) -> Iterator[str]:
    if not (client := results.client):
        return
    if (spf := client.spf) and (may_fail or spf.result == "pass"):
        identity = "smtp.helo" if spf.is_of_helo else "smtp.mailfrom"
        yield f"spf={spf.result}{_property(identity, spf.domain)}"
    address = client.address if client.address.version == 4 else f'"{client.address}"'
    yield f"iprev={client.iprev} policy.iprev={address}"


def _property(name: str, value: str) -> str:
    return f" {name}={value}" if _TOKEN.fullmatch(value) else ""
