"""The allow and block lists."""

import math
import time
from collections.abc import Callable
from heapq import nlargest

from starlette.responses import Response

from milter.admin import lists
from milter.admin.lists import Listed
from milter.checks.lists.senders import is_network
from milter.config.values import expiry
from milter.console.actions import lists as actions
from milter.console.exports import as_csv
from milter.console.visit import Visit
from spam_model.errors import PostsiftError
from spam_model.store.lists import ListEntry

KINDS = {"": None, "allow": True, "block": False}


def show(visit: Visit, error: str = "") -> Response:
    faults: list[str] = []
    found, paging = _found(visit, faults.append), visit.paging()
    return visit.page(
        "lists",
        400 if error else 200,
        rows=paging.of(nlargest(paging.end, reversed(found), key=lambda each: each.entry.changed)),
        count=len(found),
        paging=paging,
        has_more=len(found) > paging.end,
        faults=faults if visit.scope.is_site else [],
        error=error,
        never=math.inf,
        is_network=is_network,
    )


def export(visit: Visit) -> Response:
    def row(listed: Listed) -> dict[str, object]:
        facts = listed.as_dict()
        for name in ("added", "expires"):
            facts[name] = facts[name] and time.strftime("%Y-%m-%d", time.localtime(facts[name]))
        return facts

    return as_csv("lists.csv", map(row, _found(visit, lambda _: None)))


def add(visit: Visit) -> Response:
    """From this page's form, or from a button on a message's, which names its list and scope."""
    try:
        entry = _entry(visit)._replace(
            note=visit.field("note"), expires=_end(visit.field("expires"))
        )
        change = actions.add_entry(visit, entry)
    except PostsiftError as error:
        if visit.field("do"):
            raise
        return show(visit, str(error))
    visit.session.tell(change.summary, undoable=(change.id,))
    for caution in lists.cautions(visit.site.settings, entry):
        visit.session.tell(caution, "caution")
    return visit.back("/lists")


def remove(visit: Visit) -> Response:
    change = actions.remove_entry(visit, _entry(visit))
    visit.session.tell(change.summary, undoable=(change.id,))
    return visit.back("/lists")


def _found(visit: Visit, warn: Callable[[str], None]) -> list[Listed]:
    """The whole site's entries are not a domain's to see."""
    found = visit.site.list_entries(warn)
    if (is_allowed := KINDS[visit.choice("list", KINDS)]) is not None:
        found = [each for each in found if each.entry.is_allowed == is_allowed]
    if not visit.scope.is_site:
        own = set(filter(visit.scope.has, {each.entry.scope for each in found}))
        found = [each for each in found if each.entry.scope in own]
    if text := visit.asked("q").lower():
        found = [
            e for e in found if text in f"{e.entry.name} {e.entry.scope} {e.entry.note}".lower()
        ]
    return found


def _entry(visit: Visit) -> ListEntry:
    kind, _, whose = visit.field("do").partition(" ")
    if not kind:
        kind, whose = visit.field("list"), visit.field("for")
    if (is_allowed := KINDS.get(kind)) is None:
        raise PostsiftError("choose the allow list or the block list")
    if not (name := visit.field("entry")):
        raise PostsiftError("give a sender: an address, a domain, an ending or a network")
    scope, is_own = lists.scope_name(whose or None), bool(visit.field("own"))
    return ListEntry(lists.entry_name(name), scope, is_own, is_allowed)


def _end(written: str) -> float:
    try:
        end = expiry(written) if written else math.inf
    except ValueError as error:
        raise PostsiftError(f"the last day: {str(error)[:200]}") from None
    if end <= time.time():
        raise PostsiftError("the last day is past")
    return end
