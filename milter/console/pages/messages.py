"""Searching the history and the quarantine together. The whole search is in the page's address."""

import math
import time
from datetime import datetime

from starlette.responses import Response

from milter.config.values import expiry
from milter.console.dossier import dossiers_of
from milter.console.exports import as_csv
from milter.console.index.hits import KEPT, VERDICT, Found, find, merged
from milter.console.index.query import Query, terms_of
from milter.console.index.tallies import FLAGGED
from milter.console.story import ACTION_NAMES, badge_of
from milter.console.visit import Visit, number
from milter.pipeline.verdict import Action
from spam_model.errors import PostsiftError

COUNTED = 1000
"""A search stops once it has found so many, unless the page needs more."""
MAX_EXPORTED = 10_000
ANY_SPAM = "spam"
DIRECTIONS = {"": None, "in": False, "out": True}
FILTERS = ("verdict", "direction", "since", "until", "min", "max", "rule", "reason")


def search(visit: Visit) -> Response:
    paging, found, error = visit.paging(), None, ""
    try:
        query = _query(visit)
    except PostsiftError as fault:
        error = str(fault)
    else:
        found = _search(visit, query, max(COUNTED, paging.end + 1))
    dossiers = (
        dossiers_of(visit.site, visit.scope, found.hits[paging.start : paging.end]) if found else []
    )
    count = len(found.hits) if found else 0
    return visit.page(
        "messages",
        400 if error else 200,
        error=error,
        rows=[(each, badge_of(each)) for each in dossiers],
        count=count if found and found.is_whole else None,
        least=min(count, max(COUNTED, paging.end)),
        paging=paging,
        has_more=count > paging.end,
        # New mail must not push rows from one page to the next.
        anchor={"at": repr(float(found.hits["time"][0]))} if found and count else {},
        is_filtered=any(map(visit.asked, FILTERS)),
        names={**ACTION_NAMES, ANY_SPAM: "Any taken for spam"},
    )


def export(visit: Visit) -> Response:
    try:
        query = _query(visit)
    except PostsiftError:
        return search(visit)
    hits = _search(visit, query, MAX_EXPORTED).hits[:MAX_EXPORTED]
    rows = (
        {
            "time": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each.verdict.time)),
            "id": each.id,
            "queue_id": each.verdict.queue_id,
            "action": each.verdict.action,
            "status": badge_of(each).text,
            "cause": each.verdict.cause,
            "score": each.verdict.score and round(each.verdict.score, 2),
            "client": each.verdict.client,
            "sender": each.verdict.sender,
            "author": each.verdict.author,
            "recipients": " ".join(each.recipients),
            "subject": each.verdict.subject,
        }
        for each in dossiers_of(visit.site, visit.scope, hits)
    )
    return as_csv("messages.csv", rows)


def _search(visit: Visit, query: Query, enough: int) -> Found:
    site = visit.site
    site.catch_up()
    return merged(
        find(site.quarantine, query, KEPT, enough), find(site.history, query, VERDICT, enough)
    )


def _query(visit: Visit) -> Query:
    """Raises PostsiftError."""
    try:
        low, high, anchor = (number(visit.asked(name)) for name in ("min", "max", "at"))
    except ValueError:
        raise PostsiftError("a score is a number, such as 4.5") from None
    try:
        first, last = visit.asked("since"), visit.asked("until")
        since = datetime.fromisoformat(first).timestamp() if first else 0.0
        until = expiry(last) if last else math.inf
    except (ValueError, OverflowError):
        raise PostsiftError("a day is written as 2027-01-31") from None
    verdict, rule = visit.asked("verdict"), visit.asked("rule")
    return Query(
        visit.scope,
        terms_of(visit.asked("q")),
        since,
        until if anchor is None else min(until, math.nextafter(anchor, math.inf)),
        FLAGGED if verdict == ANY_SPAM else [each for each in Action if each == verdict],
        DIRECTIONS[visit.choice("direction", DIRECTIONS)],
        low,
        high,
        visit.asked("reason"),
        rule,
        with_partial_hits=visit.scope.is_site
        or (
            visit.scope.owns_rule_named(rule, visit.site.settings.rules)
            and not visit.asked("reason")
        ),
    )
