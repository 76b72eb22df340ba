"""Compare the sender checks with rspamd's, and measure their CPU. Prints Markdown tables.

    python -m benchmarks.senders [--only results|cost]

Both filters ask one unbound, and dkimpy makes the signatures. The exit status is 1 if they differ
for a reason that is not known. Needs root, and Debian's rspamd, unbound and openssl. It runs in a
network namespace of its own.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import peers
from benchmarks.processes import workplace
from benchmarks.sender_cases import SILENT, cases_and_records
from benchmarks.sender_cost import conversation, cost_table
from benchmarks.servers import postsift
from tests.support import milter_client
from tests.support.sender_scenarios import Arrival, results_in
from tests.support.unbound import Unbound

# Each method's symbols, and the results of RFC 8601 that they stand for.
SYMBOLS = {
    "spf": {
        "R_SPF_ALLOW": "pass", "R_SPF_FAIL": "fail", "R_SPF_SOFTFAIL": "softfail",
        "R_SPF_NEUTRAL": "neutral", "R_SPF_NA": "none", "R_SPF_DNSFAIL": "temperror",
        "R_SPF_PERMFAIL": "permerror",
    },
    "dkim": {
        "R_DKIM_ALLOW": "pass", "R_DKIM_REJECT": "fail", "R_DKIM_NA": "none",
        "R_DKIM_TEMPFAIL": "temperror", "R_DKIM_PERMFAIL": "permerror",
    },
    "dmarc": {
        "DMARC_POLICY_ALLOW": "pass", "DMARC_POLICY_REJECT": "fail (reject)",
        "DMARC_POLICY_QUARANTINE": "fail (quarantine)", "DMARC_POLICY_SOFTFAIL": "fail (none)",
        "DMARC_NA": "none", "DMARC_DNSFAIL": "temperror", "DMARC_BAD_POLICY": "permerror",
    },
}  # fmt: skip
REASONS = {
    "SPF: two records": "RFC 7208, 4.5 makes this an error. rspamd takes one of them",
    "SPF: a malformed address": "RFC 7208, 4.6 makes this an error. rspamd skips the term",
    "SPF: an unknown mechanism": "RFC 7208, 4.6 makes this an error. rspamd goes on",
    "SPF: includes itself": "RFC 7208, 4.6.4 makes this an error. rspamd goes on to -all",
    "SPF: includes no record": "RFC 7208, 5.2 makes this an error. rspamd skips the term",
    "SPF: three empty answers": "RFC 7208, 4.6.4 advises a limit of two. rspamd goes on",
    "SPF: eleven look-ups": "RFC 7208, 4.6.4 allows ten, and rspamd thirty",
    "DKIM: l=, text added": "Anyone could have added the text. RFC 6376, 8.2 lets us refuse it",
    "DKIM: a second From": "Neither passes it. With two From headers, rspamd applies no DMARC",
    "DKIM: a second Subject": "Neither passes it. Only the word differs",
    "DKIM: a 512-bit key": "RFC 8301, 3.2 forbids a pass below 1,024 bits",
    "DKIM: rsa-sha1": "RFC 8301, 3.1 forbids a pass",
    "DMARC: np=reject": "rspamd 3.4 is older than RFC 9989, and applies sp",
    "DMARC: t=y": "rspamd 3.4 is older than RFC 9989, and ignores t",
    "DMARC: two records": "Neither applies a policy. Only the word differs",
}


def our_results(port: int, arrival: Arrival) -> list[str]:
    with milter_client.open_socket(port) as link, link.makefile("rb") as replies:
        *steps, _ = conversation(arrival)
        link.sendall(b"".join(step.data for step in steps))
        answers: list[bytes] = []
        while answers.count(b"c") < 2:  # one for DATA, and one for the message
            answers.append(replies.read(int.from_bytes(replies.read(4))))
            if not answers[-1]:
                raise click.ClickException("the milter hung up")
    value = milter_client.added_headers(answers)["Authentication-Results"]
    found = results_in(value)
    if policy := re.search(r"dmarc=fail \(p=(\w+)", value):
        found["dmarc"] += f" ({policy[1]})"
    return [found.get(method, "–") for method in SYMBOLS]


def rspamd_results(arrival: Arrival) -> list[str]:
    found = peers.rspamd_symbols(arrival.message, arrival.client, arrival.helo, arrival.sender)
    return [
        " ".join(result for symbol, result in results.items() if symbol in found) or "–"
        for results in SYMBOLS.values()
    ]


def results_table(folder: Path) -> Iterator[str]:
    cases, records = cases_and_records(folder)
    differing = set()
    with (
        Unbound(folder, records, SILENT) as dns,
        peers.verifying_rspamd(dns.address),
        postsift("milter", "--dns", dns.address) as (server, _),
    ):
        yield "| case | SPF | DKIM | DMARC | why rspamd differs |\n|---|---|---|---|---|"
        for name, arrival in cases.items():
            ours, theirs = our_results(server.port, arrival), rspamd_results(arrival)
            pairs = zip(ours, theirs, strict=True)
            cells = [own if own == other else f"**{own}**; rspamd: {other}" for own, other in pairs]
            if ours != theirs:
                differing.add(name)
            why = REASONS.get(name, "not known") if name in differing else ""
            yield f"| {' | '.join([name, *cells, why])} |"
    yield f"\nAll three results agree in {len(cases) - len(differing)} of {len(cases)} cases.\n"
    if unexplained := differing - REASONS.keys():
        raise click.ClickException(f"no reason is known for: {'; '.join(sorted(unexplained))}")


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(["results", "cost"]))
@click.option("--rounds", type=click.IntRange(2), default=11, help="Of the CPU measurement.")
def main(only: str | None, rounds: int) -> None:
    with workplace() as folder:
        tables = {"results": results_table(folder), "cost": cost_table(folder, rounds)}
        try:
            for name in [only] if only else tables:
                for line in tables[name]:
                    click.echo(line)
        except FileNotFoundError as error:  # a program is missing
            raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
