"""Runs the public conformance cases of SPF and DKIM.

    python -m benchmarks.conformance SUITES

SUITES holds spf-rfc7208/rfc7208-tests.yml from github.com/sdgathman/pyspf, and mail-auth/dkim/
from github.com/stalwartlabs/mail-auth. The cases bring their own DNS records, so no query is made.
The exit status is 1 if a case fails.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import yaml

from milter.checks.dkim.keys import verify
from milter.checks.dkim.message import Candidate, examine
from milter.checks.dns import Answer, Kind, Unanswered
from milter.checks.spf.evaluation import check_host
from milter.config.networks import parse_ip

Zone = dict[str, list[Any]]
Case = tuple[str, str, list[str]]
"""Its name, our result, and the results that are right."""


def answer(zone: Zone, kind: Kind, name: str) -> Answer:
    """As the SPF suite's drivers do: an SPF record stands for TXT, unless the name has its own."""
    if name not in zone:
        return Answer(exists=False)
    entries = [entry for entry in zone[name] if entry != "TIMEOUT"]
    if aliases := [entry["CNAME"] for entry in entries if "CNAME" in entry]:
        others = {other: found for other, found in zone.items() if other != name}
        return answer(others, kind, aliases[0].lower().rstrip("."))
    key = "SPF" if kind == "TXT" and not any("TXT" in entry for entry in entries) else kind
    values = [entry[key] for entry in entries if entry.get(key, "NONE") != "NONE"]
    if "TIMEOUT" in values or (not values and "TIMEOUT" in zone[name]):
        raise Unanswered
    if kind == "TXT":
        return Answer(tuple(map("".join, values)))
    hosts = [value[1] if kind == "MX" else value for value in values]
    return Answer(tuple(host.lower().rstrip(".") for host in hosts))


def spf_cases(path: Path) -> Iterator[Case]:
    for scenario in yaml.load_all(path.read_bytes(), yaml.BaseLoader):
        zone = {name.lower(): entries for name, entries in scenario["zonedata"].items()}
        for name, case in scenario["tests"].items():
            local, _, domain = case["mailfrom"].rpartition("@")
            client, helo, expected = parse_ip(case["host"]), case["helo"], case["result"]
            assert client is not None
            result = check_host(partial(answer, zone), client, local, domain.lower() or helo, helo)
            yield name, result, expected if isinstance(expected, list) else [expected]


def dkim_cases(folder: Path) -> Iterator[Case]:
    """Every signature was good when it was made, and is verified as of then."""
    for path in sorted(folder.glob("*.txt")):
        records, _, message = path.read_bytes().partition(b"\n\n")
        lines = (line.split(" ", 1) for line in records.decode().splitlines())
        ask = partial(answer, {name.lower(): [{"TXT": text}] for name, text in lines})
        signed_at = max(map(int, re.findall(rb"\bt=(\d+)", message)), default=0)
        for number, each in enumerate(examine(message, bool, signed_at), 1):
            outcome = verify(ask, each) if isinstance(each, Candidate) else each
            yield f"{path.name}, signature {number}", outcome.result, ["pass"]


@click.command(help=__doc__)
@click.argument("suites", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(suites: Path) -> None:
    failures = 0
    for title, cases in (
        ("SPF", list(spf_cases(suites / "spf-rfc7208/rfc7208-tests.yml"))),
        ("DKIM", list(dkim_cases(suites / "mail-auth/dkim"))),
    ):
        wrong = [case for case in cases if case[1] not in case[2]]
        for name, result, expected in wrong:
            click.echo(f"  {name}: {result}, not {' or '.join(expected)}")
        click.echo(f"{title}: {len(cases) - len(wrong)} of {len(cases)}")
        failures += len(wrong)
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
