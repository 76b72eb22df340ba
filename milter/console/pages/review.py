"""The quarantine and the mail that the filter was least sure of, and sorting messages."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from starlette.exceptions import HTTPException
from starlette.responses import Response

from milter.admin.ages import plural
from milter.admin.quarantine.kept import standing_order
from milter.console.actions import corrections, quarantine
from milter.console.dossier import Dossier, dossiers_of
from milter.console.index.hits import KEPT, VERDICT, Hits, find, id_hashes, ordered
from milter.console.index.query import Query, terms_of
from milter.console.pages.message import required_dossier
from milter.console.scope import scope_of
from milter.console.story import badge_of
from milter.console.visit import PAGE_ROWS, Visit
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.learning.learner import Learner
from spam_model.store.console.audit_log import Change

QUEUES = {"quarantine": "Quarantine", "unsure": "Least sure"}
ORDERS = {"doubt": "Lowest score first", "time": "Newest first"}
UNSURE_POINTS = 2.0
"""Either side of the threshold."""
UNSURE_DAYS = 7
DEEDS = {
    "wanted": "Marked {} as wanted.",
    "spam": "Marked {} as spam.",
    "release": "Released {}.",
    "delete": "Deleted {} from the quarantine.",
}
MAX_NAMED_FAULTS = 3
PATIENCE_SECONDS = 20
"""With a mail server that does not answer, each release would wait its turn."""


def show(visit: Visit) -> Response:
    site, queue, paging = visit.site, visit.choice("queue", QUEUES), visit.paging()
    site.catch_up()
    query, error = Query(visit.scope), ""
    try:
        query = query._replace(terms=terms_of(visit.asked("q")))
    except PostsiftError as fault:
        error = str(fault)
    hits = _kept(visit, query) if queue == "quarantine" else _unsure(visit, query)
    is_sorted = np.isin(hits["id"], id_hashes(_sorted_ids(visit, queue)))
    shown = hits if visit.asked("all") else hits[~is_sorted]
    dossiers = dossiers_of(site, visit.scope, shown[paging.start : paging.end])
    copies = site.store.contents.present(each.id for each in dossiers if not each.kept)
    return visit.page(
        "review",
        queue=queue,
        queues=QUEUES,
        orders=ORDERS,
        error=error,
        rows=[(each, badge_of(each), bool(each.kept) or each.id in copies) for each in dossiers],
        count=len(shown),
        sorted_count=int(np.count_nonzero(is_sorted)),
        paging=paging,
        has_more=len(shown) > paging.end,
        unsure_points=UNSURE_POINTS,
        unsure_days=UNSURE_DAYS,
    )


def sort(visit: Visit) -> Response:
    """Several messages, or one. One that fails does not stop the rest."""
    deed, _, own_id = visit.field("do").partition(" ")  # a row's own button names its message
    ids = [own_id] if own_id else visit.fields("id")
    if deed not in DEEDS or not 0 < len(ids) <= PAGE_ROWS:
        raise PostsiftError(f"select 1 to {PAGE_ROWS} messages, and then say what to do with them")
    visit.site.catch_up()
    changes: list[Change] = []
    faults: list[str] = []
    give_up = time.monotonic() + PATIENCE_SECONDS
    with ExitStack() as stack:
        is_taught = deed in ("wanted", "spam")
        learner = stack.enter_context(corrections.teaching(visit)) if is_taught else None
        for id_ in ids:
            try:
                if faults and time.monotonic() > give_up:
                    raise PostsiftError(f"{id_[:40]} was not tried, since others have failed")
                for change in _sort(visit, learner, required_dossier(visit, id_), deed):
                    changes.append(change)  # one by one, since the next may fail
            except PostsiftError as error:
                faults.append(str(error))
            except HTTPException:
                if len(ids) == 1:
                    raise
                faults.append(f"{id_[:40]} is no longer on record")
    _report(visit, deed, changes, faults, len(ids))
    return visit.back("/review")


def _sort(visit: Visit, learner: Learner | None, dossier: Dossier, deed: str) -> Iterator[Change]:
    if deed == "delete":
        yield quarantine.delete(visit, dossier)
    if deed == "release" or (deed == "wanted" and dossier.waiting):
        yield quarantine.release(visit, dossier, visit.fields("recipient"))
        if dossier.kept and (
            order := standing_order(dossier.kept._replace(verdict=dossier.verdict))
        ):
            visit.session.tell(
                f"The next such message will be kept too, because of {order}", "caution"
            )
    if learner:
        if not (raw := dossier.content):
            raise PostsiftError(f"no copy of {dossier.id} is kept, so it cannot be learned")
        yield corrections.mark(visit, learner, raw, deed == "spam", dossier.id, dossier.recipients)


def _report(visit: Visit, deed: str, changes: list[Change], faults: list[str], asked: int) -> None:
    if changes:
        text = " ".join(change.summary for change in changes)
        releases = sum(not change.label for change in changes) if deed == "wanted" else 0
        if asked > 1:
            text = DEEDS[deed].format(plural(asked - len(faults), "message"))
            text += f" Released {releases}." if releases else ""
        if releases:
            text += " Undo takes back no release."
        visit.session.tell(text, undoable=tuple(change.id for change in changes if change.undo))
    for fault in faults[:MAX_NAMED_FAULTS]:
        visit.session.tell(fault, "error")
    if (more := len(faults) - MAX_NAMED_FAULTS) > 0:
        visit.session.tell(f"{more} more have failed.", "error")


def _kept(visit: Visit, query: Query) -> Hits:
    hits = find(visit.site.quarantine, query._replace(is_waiting=True), KEPT).hits
    return ordered(hits, hits["score"]) if visit.choice("order", ORDERS) == "doubt" else hits


def _unsure(visit: Visit, query: Query) -> Hits:
    """What was quarantined is in the other queue."""
    settings = visit.site.settings
    tag_at = settings.thresholds_of(f"@{next(iter(visit.scope.domains), '')}").tag_at
    query = query._replace(
        since=time.time() - UNSURE_DAYS * DAY_SECONDS,
        min_score=tag_at - UNSURE_POINTS,
        max_score=tag_at + UNSURE_POINTS,
        is_by_score=True,
    )
    hits = find(visit.site.history, query, VERDICT).hits
    return ordered(hits, np.abs(hits["score"] - tag_at).astype(np.float16))


def _sorted_ids(visit: Visit, queue: str) -> list[str]:
    """By someone who speaks for all of the visitor's mail. Wanted mail must also be released."""
    days = visit.site.settings.quarantine_days if queue == "quarantine" else UNSURE_DAYS
    labels = {
        id_: label
        for id_, label, domains in visit.site.store.audit_log.labels_since(
            time.time() - days * DAY_SECONDS
        )
        if scope_of(domains).includes(visit.scope)
    }
    return [id_ for id_, label in labels.items() if label == "spam" or queue != "quarantine"]
