"""Runs the public conformance cases of SPF and DKIM.

    python -m benchmarks.conformance SUITES

SUITES holds spf-rfc7208/rfc7208-tests.yml from github.com/sdgathman/pyspf, and mail-auth/dkim/
from github.com/stalwartlabs/mail-auth. The cases bring their own DNS records. A server on loopback
hands those to the daemon's resolver, and no other is asked. The exit status is 1 if a case fails.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rrset
import yaml
from dns.rdtypes.ANY.TXT import TXT

from milter.checks.dkim.keys import verify
from milter.checks.dkim.message import Candidate, examine
from milter.checks.dns.queries import Queries
from milter.checks.dns.resolver import Resolver
from milter.checks.spf.evaluation import check_host
from milter.config.endpoints import TcpAddress
from milter.config.networks import parse_ip

WAIT_SECONDS = 1.0

Zone = dict[str, list[Any]]
Case = tuple[str, str, list[str]]
"""Its name, our result, and the results that are right."""


class ZoneServer(asyncio.DatagramProtocol):
    """As the SPF suite's drivers do: an SPF record stands for TXT, unless the name has its own."""

    def __init__(self, zone: Zone) -> None:
        self._zone = {name.lower(): entries for name, entries in zone.items()}

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def datagram_received(self, data: bytes, client: Any) -> None:
        reply = dns.message.make_response(dns.message.from_wire(data), recursion_available=True)
        question = reply.question[0]
        if self._fill(reply, question.name, question.rdtype.name):
            self._transport.sendto(reply.to_wire(max_size=65535), client)

    def _fill(self, reply: dns.message.Message, name: dns.name.Name, kind: str) -> bool:
        """False if the query is to time out."""
        listed = self._zone.get(b".".join(name.labels[:-1]).decode().lower())
        if listed is None or any(found.name == name for found in reply.answer):  # or aliases loop
            reply.set_rcode(dns.rcode.NXDOMAIN)
            return True
        entries = [entry for entry in listed if entry != "TIMEOUT"]
        if aliases := [_record("CNAME", entry["CNAME"]) for entry in entries if "CNAME" in entry]:
            reply.answer.append(dns.rrset.from_rdata(name, 300, aliases[0]))
            return self._fill(reply, aliases[0].target, kind)
        key = "SPF" if kind == "TXT" and not any("TXT" in entry for entry in entries) else kind
        values = [entry[key] for entry in entries if entry.get(key, "NONE") != "NONE"]
        if "TIMEOUT" in values or (not values and "TIMEOUT" in listed):
            return False
        # A set for each, since one set would merge equal records.
        reply.answer += [dns.rrset.from_rdata(name, 300, _record(kind, each)) for each in values]
        return True


def _record(kind: str, value: str | list[str]) -> Any:
    if kind == "TXT":
        text = "".join(value).encode()
        return TXT("IN", "TXT", [text[at : at + 255] for at in range(0, len(text) or 1, 255)])
    written = f"{value[0]} {value[1] or '.'}" if kind == "MX" else str(value)
    return dns.rdata.from_text("IN", kind, written, origin=dns.name.root, relativize=False)


@asynccontextmanager
async def resolver_for(zone: Zone) -> AsyncIterator[Resolver]:
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
        partial(ZoneServer, zone), ("127.0.0.1", 0)
    )
    resolver = Resolver([TcpAddress(*transport.get_extra_info("sockname"))], WAIT_SECONDS)
    try:
        yield resolver
    finally:
        await resolver.close()
        transport.close()


async def spf_cases(path: Path) -> list[Case]:
    cases = []
    for scenario in yaml.load_all(path.read_bytes(), yaml.BaseLoader):
        async with resolver_for(scenario["zonedata"]) as resolver:
            runs = (spf_case(Queries(resolver), *each) for each in scenario["tests"].items())
            cases += await asyncio.gather(*runs)
    return cases


async def spf_case(queries: Queries, name: str, case: dict[str, Any]) -> Case:
    local, _, domain = case["mailfrom"].rpartition("@")
    client, helo, expected = parse_ip(case["host"]), case["helo"], case["result"]
    assert client is not None
    result = await queries.settle(
        partial(check_host, queries.ask, client, local, domain.lower() or helo, helo)
    )
    return name, result, expected if isinstance(expected, list) else [expected]


async def dkim_cases(folder: Path, today: bool) -> list[Case]:
    """Every signature was good when it was made. Today, one with a past `x=` must be refused."""
    cases = []
    for path in sorted(folder.glob("*.txt")):
        records, _, message = path.read_bytes().partition(b"\n\n")
        lines = (line.split(" ", 1) for line in records.decode().splitlines())
        signed_at = max(map(int, re.findall(rb"\bt=(\d+)", message)), default=0)
        now = time.time() if today else signed_at
        has_expired = any(int(end) < now for end in re.findall(rb"\sx=(\d+);", message))
        async with resolver_for({name: [{"TXT": text}] for name, text in lines}) as resolver:
            queries = Queries(resolver)
            for number, each in enumerate(examine(message, bool, now), 1):
                if isinstance(each, Candidate):
                    each = await queries.settle(partial(verify, queries.ask, each))
                expected = "policy" if has_expired else "pass"
                cases.append((f"{path.name}, signature {number}", each.result, [expected]))
                if has_expired:
                    click.echo(f"{path.name} today: {each.result} ({each.why})")
    return cases


@click.command(help=__doc__)
@click.argument("suites", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(suites: Path) -> None:
    failures = 0
    for title, cases in (
        ("SPF", asyncio.run(spf_cases(suites / "spf-rfc7208/rfc7208-tests.yml"))),
        ("DKIM, when signed", asyncio.run(dkim_cases(suites / "mail-auth/dkim", today=False))),
        ("DKIM, today", asyncio.run(dkim_cases(suites / "mail-auth/dkim", today=True))),
    ):
        wrong = [case for case in cases if case[1] not in case[2]]
        for name, result, expected in wrong:
            click.echo(f"  {name}: {result}, not {' or '.join(expected)}")
        click.echo(f"{title}: {len(cases) - len(wrong)} of {len(cases)}")
        failures += len(wrong)
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
