"""What trusted verifiers say about a message, from Authentication-Results (RFC 8601).

A sender can write the same header under a verifier's name. An SPF checker and OpenDMARC remove no
such copy, and OpenDKIM leaves those that it cannot parse. But the real ones stand above the forged,
the latest first: OpenDMARC's, OpenDKIM's, then that of an SPF policy service. So a pass counts only
where a verifier can have written it. A failure needs no such care: a forger gains nothing by it.
"""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from milter.checks.verifier_traps import may_have_survived, may_mislead
from milter.pipeline.checking import LookedUp, Lookups
from milter.pipeline.envelope import Envelope
from spam_model.addressing.addresses import all_addresses
from spam_model.addressing.comments import masked, unmasked
from spam_model.addressing.domains import address_host, registered_domain
from spam_model.findings import Fact, Finding, Findings
from spam_model.reading.mail import Mail
from spam_model.reading.mime.header_block import message_start

BORDER = "border.invalid"
"""The name in the header that Postfix is told to put between the verifiers' and the sender's."""
MAX_FIELDS = 20
MAX_TOP_FIELDS = 200
MAX_TOP_BYTES = 32 << 10
"""So much of the header block is searched for the verifiers' fields, which come first."""
MAX_FIELD_CHARS = 3500
"""A longer field vouches for nothing. OpenDKIM cuts its own at 4,096, even within a domain."""
MAX_RESULTS = 20
MAX_AUTHORS = 10

# The properties that name the domain which each method checked, the best first.
_IDENTITIES = {
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom",),
    "dmarc": ("header.from",),
}
_PASSES = {"dkim": Fact.DKIM_PASS, "spf": Fact.SPF_PASS, "dmarc": Fact.DMARC_PASS}
_FAILURES = {
    ("dkim", "fail"): Fact.DKIM_FAIL,
    ("spf", "fail"): Fact.SPF_FAIL,
    ("spf", "softfail"): Fact.SPF_SOFTFAIL,
    ("dmarc", "fail"): Fact.DMARC_FAIL,
}
_FIELD = re.compile(rb"([!-9;-~]++)[ \t]*+:(.*+(?:\n[ \t].*+|(?!))*+)\n")
_PAIR = re.compile(r"\s*+([\w.-]++)(?:\s*+/\s*+\d++|(?!))?+\s*+=\s*+(\S*+)")
_PAIRS = re.compile(rf"(?:{_PAIR.pattern}|(?!))++")


class _Result(NamedTuple):
    method: str
    outcome: str
    host: str
    """That which was checked, or ""."""


class _Report(NamedTuple):
    """One header."""

    value: str
    verifier: str
    results: list[_Result]
    methods: frozenset[str]
    """Those that we know. "; none" is how an SPF checker says that it skipped the client."""
    may_vouch: bool
    """It can be parsed to its end, and is not known to have come with the message."""


class Verifiers(Lookups):
    def __init__(self, names: Collection[str]) -> None:
        self._names = {name.lower().partition("/")[0] for name in names}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def look_up(self, raw: bytes, mail: Mail, envelope: Envelope) -> LookedUp:
        return LookedUp(self.findings(mail, envelope))

    def findings(self, mail: Mail, envelope: Envelope) -> Findings:
        return verifiers_results(self._names, mail, envelope) if self._names else ()

    def own_fields(self, name: str, mail: Mail, envelope: Envelope) -> int:
        """How many of the topmost headers in this name can be a verifier's own."""
        if name not in self._names or may_mislead(mail, envelope.sender):
            return 0
        reports = [*islice(_reports(mail.raw, self._names), MAX_FIELDS)]
        author = registered_domain(address_host(mail.author))
        opened = _with_open_methods(reports, mail, author)
        are_open = [
            bool(methods) and report.methods <= methods
            for report, methods in opened
            if report.verifier == name
        ]
        return [*are_open, False].index(False)


def verifiers_results(verifiers: Collection[str], mail: Mail, envelope: Envelope) -> Findings:
    """Each fact once, with the domain that was checked.

    A pass, and a failure of DKIM, count only for the registered domain of From.
    """
    reports = [*islice(_reports(mail.raw, verifiers), MAX_FIELDS)]
    if not reports:
        return ()
    author = registered_domain(address_host(mail.author))

    def is_aligned(result: _Result) -> bool:
        return author is not None and registered_domain(result.host) == author

    passes = [result for result in _believed(reports, mail, author) if result.outcome == "pass"]
    facts = {_PASSES[result.method]: result.host for result in passes if is_aligned(result)}
    if facts and (not _has_one_author(mail, author) or may_mislead(mail, envelope.sender)):
        facts.clear()
    if facts.keys() == {Fact.DMARC_PASS} and _may_rest_on_forgery(mail, reports, len(passes)):
        facts.clear()
    for result in (result for report in reports for result in report.results):
        failure = _FAILURES.get((result.method, result.outcome))
        if failure is Fact.DKIM_FAIL and (Fact.DKIM_PASS in facts or not is_aligned(result)):
            continue
        if failure:
            facts.setdefault(failure, result.host)
    return tuple(Finding(fact, host) for fact, host in facts.items()) or (Finding(Fact.AUTH_NONE),)


def _has_one_author(mail: Mail, domain: str | None) -> bool:
    """With two domains in From, or two From fields, a reader may be shown the unverified one."""
    fields = mail.headers.get("from", [])
    addresses = all_addresses(fields[0]) if len(fields) == 1 else ()
    return 0 < len(addresses) <= MAX_AUTHORS and all(
        registered_domain(address_host(address)) == domain for address in addresses
    )


def _reports(raw: bytes, verifiers: Collection[str]) -> Iterator[_Report]:
    """The headers in the trusted verifiers' names, from the top down to the BORDER.

    What stands below the next Received or From came with the message. A Received above the first
    of them is no such sign, since a later hop may have added it. A milter is not shown Postfix's
    own Received, and so needs the BORDER in its place.
    """
    position, begun, inbound = message_start(raw, 0), False, False
    for _ in range(MAX_TOP_FIELDS):
        if not (field := _FIELD.match(raw, position, MAX_TOP_BYTES)):
            return
        position, name = field.end(), field[1].lower()
        if name == b"authentication-results":
            report = _parse(field[2].decode("utf-8", "replace"))
            if report.verifier == BORDER:
                return
            if report.verifier in verifiers:
                begun = True
                yield report._replace(may_vouch=False) if inbound else report
        elif begun and name in (b"received", b"from"):
            inbound = True


def _believed(reports: list[_Report], mail: Mail, author: str | None) -> Iterator[_Result]:
    """The results that can be the verifiers' own."""
    for report, methods in _with_open_methods(reports, mail, author):
        for result in report.results:
            if result.method in methods and result.host:
                yield result
                if result.method != "dkim":  # a second one is the sender's, quoted badly
                    methods.remove(result.method)


def _with_open_methods(
    reports: list[_Report], mail: Mail, author: str | None
) -> Iterator[tuple[_Report, set[str]]]:
    for index, report in enumerate(reports):
        methods = _open_methods(report.verifier, reports[:index]) if report.may_vouch else set()
        is_doubtful = methods and may_have_survived(report.value, mail, author)
        yield report, set() if is_doubtful else methods


def _open_methods(verifier: str, above: list[_Report]) -> set[str]:
    """The methods that a verifier can report on below these headers. Each is reported once."""
    if any(result[:2] == ("dmarc", "fail") for report in above for result in report.results):
        return set()
    methods = set(_IDENTITIES).difference(*(report.methods for report in above))
    own = [report.methods for report in above if report.verifier == verifier]
    # Only OpenDMARC shares a name: its own SPF result and OpenDKIM's header follow its verdict.
    if own not in ([], [{"dmarc"}], [{"dmarc"}, {"spf"}]):
        return set()
    if any(report.methods not in ({"dmarc"}, {"spf"}) for report in above):
        return methods & {"spf"}  # only the policy service runs before OpenDKIM
    return methods


def _may_rest_on_forgery(mail: Mail, reports: list[_Report], believed: int) -> bool:
    """OpenDMARC takes any pass that it finds in the headers, so those must all be accounted for."""

    def claims(name: str) -> int:
        text = " ".join(mail.headers.get(name, ())).replace('"', "").replace("\\", "")
        return len(re.findall(r"\bpass\b", text.lower()))

    has_spf = any("spf" in report.methods for report in reports)
    spf_fields = len(mail.headers.get("received-spf", ()))
    return claims("authentication-results") > believed or (
        claims("received-spf") > 0 and spf_fields > (0 if has_spf else 1)
    )


def _parse(value: str) -> _Report:
    heading, *clauses = masked(value[:MAX_FIELD_CHARS].lower()).split(";", MAX_RESULTS)
    # AuthservIDWithJobID makes it "name/JOBID".
    verifier = unmasked("".join(heading.split()[:1])).partition("/")[0]
    if [clause.strip() for clause in clauses] == ["none"]:
        return _Report(value, verifier, [], frozenset({"spf"}), may_vouch=True)
    results = []
    sound = len(value) <= MAX_FIELD_CHARS
    for clause in map(str.strip, clauses):
        end = parsed.end() if (parsed := _PAIRS.match(clause)) else 0
        sound = sound and end == len(clause)
        pairs = _PAIR.findall(clause, 0, end)
        if pairs and pairs[0][0] in _IDENTITIES:
            method, outcome = pairs[0]
            properties = dict(reversed(pairs))  # the first of each counts
            identity = next((properties[k] for k in _IDENTITIES[method] if k in properties), "")
            results.append(_Result(method, outcome, unmasked(identity).rpartition("@")[2]))
    methods = frozenset(result.method for result in results)
    return _Report(value, verifier, results, methods, sound)
