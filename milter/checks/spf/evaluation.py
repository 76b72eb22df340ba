"""check_host() of section 4, with the limits of 4.6.4 and the macros of section 7."""

import re
from bisect import bisect_left
from contextlib import suppress
from urllib.parse import quote

from milter.checks.client_names import MAX_NAMES, address_kind, addresses_in, leads_to
from milter.checks.dns import (
    MAX_NAME_CHARACTERS,
    Answer,
    Ask,
    Kind,
    Unanswered,
    is_name,
    is_plain_name,
    is_within,
)
from milter.checks.spf.record import MACRO, MAX_ASKING_TERMS, Mechanism, parse_record
from milter.config.networks import IpAddress

MAX_EMPTY_ANSWERS = 2
MAX_VALUE_CHARACTERS = 256
"""Of a local part or a HELO name. RFC 5321, 4.5.3.1 allows no more."""

_ESCAPES = {"%": "%", "_": " ", "-": "%20"}


class _PermanentError(Exception):
    pass


def check_host(ask: Ask, client: IpAddress, local_part: str, domain: str, helo: str) -> str:
    """pass, fail, softfail, neutral, none, temperror or permerror, for local_part@domain."""
    if not is_plain_name(domain):
        return "none"
    local_part, helo = local_part[:MAX_VALUE_CHARACTERS], helo[:MAX_VALUE_CHARACTERS]
    try:
        return _Evaluation(ask, client, local_part or "postmaster", domain, helo).result_of(domain)
    except Unanswered:
        return "temperror"
    except _PermanentError:
        return "permerror"


class _Evaluation:
    def __init__(self, ask: Ask, client: IpAddress, local: str, domain: str, helo: str) -> None:
        self._ask = ask
        self._client = client
        self._number = int(client)
        self._local, self._sender_domain, self._helo = local, domain, helo
        self._asking_terms = self._empty_answers = 0
        self._confirmed_names: dict[str, str] = {}

    def result_of(self, domain: str) -> str:
        record = self._ask("TXT", domain).parsed(parse_record) if "." in domain else None
        if record is None:
            return "none"
        if not record.is_valid:
            raise _PermanentError
        is_v6, bits = self._client.version == 6, self._client.max_prefixlen
        own_family, other_family = ("ip6", "ip4") if is_v6 else ("ip4", "ip6")
        for mechanism in record.mechanisms:
            if mechanism.name == own_family:
                prefix = mechanism.ip6_prefix if is_v6 else mechanism.ip4_prefix
                matches = not (self._number ^ mechanism.network) >> (bits - prefix)
            elif mechanism.name == other_family:
                continue
            else:
                matches = mechanism.name == "all" or self._matches(mechanism, domain)
            if matches:
                return mechanism.result
        if record.redirect:
            return self._result_of_other(self._target(record.redirect, domain))
        return "neutral"

    def _result_of_other(self, domain: str) -> str:
        if (result := self.result_of(domain)) == "none":
            raise _PermanentError
        return result

    def _matches(self, mechanism: Mechanism, domain: str) -> bool:
        target = self._target(mechanism.domain, domain)
        kind = address_kind(self._client)
        match mechanism.name:
            case "include":
                return self._result_of_other(target) == "pass"
            case "exists":
                return bool(self._counted("A", target).records)
            case "a":
                return self._is_near(self._counted(kind, target), mechanism)
            case "mx":
                return self._is_exchange(self._counted("MX", target), mechanism)
            case _:
                return bool(self._confirmed_name(target))

    def _is_exchange(self, exchanges: Answer, mechanism: Mechanism) -> bool:
        if len(exchanges.records) > MAX_NAMES:
            raise _PermanentError
        unanswered = False
        for host in exchanges.records:  # all are asked for at once
            try:
                if self._is_near(self._ask(address_kind(self._client), host), mechanism):
                    return True
            except Unanswered:
                unanswered = True
        if unanswered:
            raise Unanswered
        return False

    def _is_near(self, addresses: Answer, mechanism: Mechanism) -> bool:
        is_v6 = self._client.version == 6
        free_bits = 128 - mechanism.ip6_prefix if is_v6 else 32 - mechanism.ip4_prefix
        numbers = addresses.parsed(addresses_in)
        first = self._number >> free_bits << free_bits
        place = bisect_left(numbers, first)
        return place < len(numbers) and numbers[place] < first + (1 << free_bits)

    def _confirmed_name(self, domain: str) -> str:
        """A name of the client within `domain`, or with "" anywhere.

        The client's owner runs the servers that say what its names are. So where they are silent
        it has none (5.5), or any forger could make the result unknown.
        """
        names: tuple[str, ...] = ()
        with suppress(Unanswered):
            names = self._ask("PTR", self._client.reverse_pointer).records[:MAX_NAMES]
        for name in names:
            with suppress(Unanswered):
                if (not domain or is_within(name, domain)) and leads_to(
                    self._ask, name, self._client
                ):
                    return name
        return ""

    def _counted(self, kind: Kind, name: str) -> Answer:
        answer = self._ask(kind, name)
        self._empty_answers += not answer.records and is_name(name)
        if self._empty_answers > MAX_EMPTY_ANSWERS:
            raise _PermanentError
        return answer

    def _target(self, written: str, domain: str) -> str:
        """The name that a term asks about."""
        self._asking_terms += 1
        if self._asking_terms > MAX_ASKING_TERMS:
            raise _PermanentError
        name = MACRO.sub(lambda macro: self._expanded(macro, domain), written or domain)
        name = name.lower().removesuffix(".")
        if len(name) > MAX_NAME_CHARACTERS:  # labels go from the left until it fits (7.3)
            name = name[-MAX_NAME_CHARACTERS - 1 :].partition(".")[2]
        return name

    def _expanded(self, macro: re.Match[str], domain: str) -> str:
        letter, count, reverse, separators, escape = macro.groups()
        if escape:
            return _ESCAPES[escape]
        parts = re.split(f"[{re.escape(separators or '.')}]", self._value(letter.lower(), domain))
        value = ".".join((parts[::-1] if reverse else parts)[-int(count or 0) :])
        return quote(value, safe="", errors="replace") if letter.isupper() else value

    def _value(self, letter: str, domain: str) -> str:
        client = self._client
        match letter:
            case "i":
                return str(client) if client.version == 4 else ".".join(f"{self._number:032x}")
            case "v":
                return "in-addr" if client.version == 4 else "ip6"
            case "p":
                if domain not in self._confirmed_names:
                    name = self._confirmed_name(domain) or self._confirmed_name("")
                    self._confirmed_names[domain] = name or "unknown"
                return self._confirmed_names[domain]
            case "h":
                return self._helo or "unknown"
            case "l":
                return self._local
            case "o":
                return self._sender_domain
            case "s":
                return f"{self._local}@{self._sender_domain}"
            case _:
                return domain
