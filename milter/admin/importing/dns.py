"""DNS lists and resolvers. A list's zone may hold a key, so no reason names one."""

from collections.abc import Sequence
from typing import NamedTuple

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.draft import Draft
from milter.admin.importing.sources import Line
from milter.checks.list_codes import codes_of
from milter.config.dns import MAX_LISTS, Zone, resolvers, zones

DEFAULT_LISTING = "127.0.0.2"
_REMARK = (
    "postsift gives a listing its own weight. Each list learns your clients or the domains in your"
    " mail, and has terms of use. If a zone holds your key, keep this file private."
)


class ListUse(NamedTuple):
    zone: str
    answers: Sequence[str]
    """Those that count, or none for any."""
    score: float
    lines: Sequence[Line]


def is_known(zone: str) -> bool:
    """Whether postsift knows what each of its answers means."""
    return codes_of(_zone(zone)).lists_domains is not None


def add_dns_lists(draft: Draft, uses: Sequence[ListUse]) -> None:
    answers: dict[str, set[str]] = {}
    lines: dict[str, list[Line]] = {}
    for use in uses:
        try:
            zone, own = _zone(use.zone).domain, _answers(use)
        except Unconvertible as why:
            draft.skip(str(why), *use.lines)
        else:
            answers.setdefault(zone, set()).update(own)
            lines.setdefault(zone, []).extend(use.lines)
    for number, zone in enumerate(sorted(answers, key=lambda zone: not is_known(zone))):
        if number >= MAX_LISTS:
            draft.skip(f"postsift asks at most {MAX_LISTS} DNS lists", *lines[zone])
            continue
        is_plain = answers[zone] <= {DEFAULT_LISTING}
        written = zone if is_plain else f"{zone}={','.join(sorted(answers[zone]))}"
        draft.settings.setdefault("dns_lists", []).append(written)
        draft.remarks["dns_lists"] = _REMARK
        draft.use(*lines[zone])


def _answers(use: ListUse) -> Sequence[str]:
    if is_known(use.zone):
        return ()
    if use.score <= 0:
        raise Unconvertible(
            "these files give it no points, but postsift would count it as a listing"
        )
    try:
        return sorted(zones(f"{use.zone}={','.join(use.answers or [DEFAULT_LISTING])}")[0].codes)
    except ValueError:
        raise Unconvertible(f"postsift takes only exact answers, like {DEFAULT_LISTING}") from None


def _zone(written: str) -> Zone:
    try:
        if "." in written and "=" not in written:
            return zones(written)[0]
    except ValueError:
        pass
    raise Unconvertible("expected a DNS list's zone")


def add_resolver(draft: Draft, written: str) -> None:
    try:
        (resolver,) = resolvers([written])
    except ValueError:
        raise Unconvertible("postsift takes a resolver by its IP address") from None
    draft.settings.setdefault("dns", []).append(str(resolver))
