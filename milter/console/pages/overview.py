"""Is the filter healthy, and is it right?"""

import math
import time
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from starlette.responses import Response

from milter.admin import logins
from milter.admin.ages import age, plural
from milter.admin.diagnosis import Diagnosis, Level
from milter.admin.status import describe_senders
from milter.console.actions.recording import recorded
from milter.console.index import tallies
from milter.console.index.hits import KEPT, find
from milter.console.index.query import Query
from milter.console.story import ACTION_NAMES
from milter.console.visit import Visit, not_found
from milter.console.wording import reason_in_words
from milter.daemon.status_file import running_daemons
from milter.pipeline.verdict import Action
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError

SPANS = {"week": 7, "day": 1, "month": 30}
"""In days."""
HOUR_SECONDS = 3600
MAX_LOGINS = 20
DOCTOR_WAIT_SECONDS = 20


class Period(NamedTuple):
    start: float
    end: float
    counts: dict[Action, int]


def show(visit: Visit) -> Response:
    """It is needed most when the store is down, so then it shows the health alone."""
    span = visit.choice("span", SPANS)
    try:
        mail, fault = _mail(visit, SPANS[span]), ""
    except PostsiftError as error:
        mail, fault = None, str(error)
    doctor = visit.site.doctor
    return visit.page(
        "overview",
        span=span,
        mail=mail,
        fault=visit.store_fault(fault or visit.site.history.damage),
        health=list(_health(visit, fault)),
        report=doctor.report() if visit.scope.is_site else None,
        names=ACTION_NAMES,
    )


def examine_again(visit: Visit) -> Response:
    visit.site.doctor.begin()
    visit.site.doctor.wait(DOCTOR_WAIT_SECONDS)
    return visit.back()


def clear_login(visit: Visit) -> Response:
    login = visit.field("login")
    if login not in (each["login"] for each in _named_logins(visit)):
        raise not_found("No such login is blocked.")
    with recorded(visit, f"Cleared the count and the block of the login {login}.") as draft:
        logins.clear_login(visit.site.settings, login)
    visit.session.tell(draft.change.summary)
    return visit.back()


def _mail(visit: Visit, days: int) -> dict[str, Any]:
    site, query, edges = visit.site, Query(visit.scope), _edges(days)
    site.catch_up()
    read_since = site.history.start if site.history.is_filling else 0
    traffic = tallies.traffic(site.history, query, edges)
    periods = [
        Period(start, end, {action: counts[place] for action, counts in traffic.by_action.items()})
        for place, (start, end) in enumerate(pairwise(edges))
    ]
    totals = {action: sum(counts) for action, counts in traffic.by_action.items()}
    reasons = [
        (name, reason_in_words(name.upper(), site.settings), count)
        for name, count in traffic.reasons.most_common(tallies.TOP)
    ]
    is_cut = (site.settings.history_days or 0) * DAY_SECONDS < time.time() - edges[0]
    return {
        "since": edges[0],
        "read_since": read_since if read_since > edges[0] else 0,
        "periods": periods,
        "ceiling": _round_up(max(sum(each.counts.values()) for each in periods)),
        "totals": totals,
        "total": sum(totals.values()),
        "traffic": traffic,
        "reasons": reasons,
        "is_cut": is_cut,
        "corrections": site.store.corrections.tally(edges[0], visit.scope.domains),
        "waiting": len(find(site.quarantine, query._replace(is_waiting=True), KEPT).hits),
        "logins": _named_logins(visit)[:MAX_LOGINS],
    }


def _named_logins(visit: Visit) -> list[dict[str, Any]]:
    return [
        each
        for each in logins.list_logins(visit.site.settings)
        if (each["blocked"] or each["sends_spam"]) and visit.scope.has(each["login"])
    ]


def _edges(days: int) -> list[float]:
    """Hours for one day, and else local days. The last period is under way."""
    if days == 1:
        now = time.localtime()
        hour = math.floor(time.time()) - 60 * now.tm_min - now.tm_sec
        return [hour + HOUR_SECONDS * step for step in range(-23, 2)]
    each_day = (date.today() + timedelta(step) for step in range(1 - days, 2))
    return [time.mktime(day.timetuple()) for day in each_day]


def _round_up(count: int) -> int:
    """To a round number whose half is whole."""
    scale = 10 ** max(0, len(str(count)) - 2)
    steps = (2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100)
    return next(step * scale for step in steps if step * scale >= count)


def _health(visit: Visit, store_fault: str) -> Iterator[Diagnosis]:
    """What is quick to find out. A domain's administrator learns only whether the filter runs."""
    settings = visit.site.settings
    if not (daemons := running_daemons(settings.state_folder)):
        fix = " Run: `systemctl start postsift`" * visit.scope.is_site
        yield Diagnosis(Level.FAILED, "Filter", f"not running on this server.{fix}")
    for daemon in daemons:
        yield Diagnosis(Level.OK, "Filter", f"running for {age(daemon['started'])}")
    if not visit.scope.is_site:
        return
    for daemon in daemons:
        for subject, text in describe_senders(daemon):
            is_bad = subject == "Gateway" or "unchecked" in text or "SUSPENDED" in text
            text = "the system's resolver" if text == "system" else text
            yield Diagnosis(Level.WARNING if is_bad else Level.OK, subject, text)
        yield Diagnosis(Level.OK, "Model", daemon["model"]["version"])
    if store_fault:
        yield Diagnosis(Level.FAILED, "Database", "cannot be used")
    elif settings.database:
        from milter.admin.database import database_facts, database_warnings

        facts = database_facts(settings, bool(daemons))
        servers = plural(sum(not each["silent"] for each in facts["servers"] or ()), "server")
        yield Diagnosis(Level.OK, "Database", f"PostgreSQL, for {servers}")
        yield from (Diagnosis(Level.WARNING, *each) for each in database_warnings(facts, settings))
    else:
        yield Diagnosis(Level.OK, "Database", "SQLite, in the state folder")
