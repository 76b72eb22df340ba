"""The rules with their hits, and trying a new one on kept mail. Rules are edited in the config."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from starlette.responses import Response

from milter.admin.rule_trial import RuleTrial
from milter.config.rule_files import read_rule_file
from milter.config.rules import Rule
from milter.config.stores import scoring_store
from milter.console.dossier import Dossier, dossiers_of
from milter.console.index.block import PARTIAL_MARK
from milter.console.index.hits import KEPT, VERDICT, find, merged
from milter.console.index.query import Query
from milter.console.index.tallies import rule_hits
from milter.console.story import Badge, badge_of
from milter.console.visit import PAGE_ROWS, Visit
from milter.pipeline.envelope import Envelope
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.findings import AUTHENTICATION, OF_ORDERS, PERSONAL, Coverage, unpack_findings

DRAFT = """[[rules]]
name = "PARCEL_WAVE"
subject = 'parcel'
points = 5
"""
MAX_DRAFT_RULES = 20
MAX_DRAFT_CHARACTERS = 10_000
MAX_LINE_CHARACTERS = 1000
"""tomllib's memory grows with the square of a dotted key's length."""
MAX_TRIED = 1000
"""Of the quarantine's messages, and as many of the history's."""
MAX_SECONDS = 10


class Counted(NamedTuple):
    rule: Rule
    today: int
    hits: int


class Caught(NamedTuple):
    dossier: Dossier
    badge: Badge
    rules: list[str]
    score: float


def show(visit: Visit, status: int = 200, **values: Any) -> Response:
    rows, paging = list(_counted(visit)), visit.paging()
    defaults = {"draft": visit.text("rule") or DRAFT, "error": "", "trial": None}
    return visit.page(
        "rules",
        status,
        rows=paging.of(rows),
        paging=paging,
        has_more=len(rows) > paging.end,
        now=time.time(),
        never=math.inf,
        **defaults | values,
    )


def try_out(visit: Visit) -> Response:
    try:
        return show(visit, trial=_trial(visit, _drafted(visit.text("rule"))))
    except PostsiftError as error:
        return show(visit, 400, error=str(error))


def _counted(visit: Visit) -> Iterator[Counted]:
    """A domain's administrator sees its own rules, and those of the site's that hit its mail."""
    site, scope = visit.site, visit.scope
    site.catch_up()
    spans = [
        rule_hits(site.history, Query(scope, since=since))
        for since in (time.time() - DAY_SECONDS, 0)
        if site.settings.rules
    ]
    for rule in site.settings.rules:
        is_own = scope.owns_rule(rule)
        names = {rule.name.casefold(), rule.name.casefold() + PARTIAL_MARK * is_own}
        today, hits = (sum(span[name] for name in names) for span in spans)
        if is_own or (hits and not rule.scopes):
            yield Counted(replace(rule, scopes=tuple(filter(scope.has, rule.scopes))), today, hits)


def _drafted(text: str) -> tuple[Rule, ...]:
    if len(text) > MAX_DRAFT_CHARACTERS or max(map(len, text.split("\n"))) > MAX_LINE_CHARACTERS:
        raise PostsiftError(
            f"a draft has at most {MAX_DRAFT_CHARACTERS:,} characters, and {MAX_LINE_CHARACTERS:,} "
            "in a line. `postsift rules test` takes more."
        )
    rules = read_rule_file(Path("Your rule"), text.encode(errors="replace"))
    if not 0 < len(rules) <= MAX_DRAFT_RULES:
        raise PostsiftError(f"write 1 to {MAX_DRAFT_RULES} rules, each under a line [[rules]]")
    return rules


def _trial(visit: Visit, rules: tuple[Rule, ...]) -> dict[str, Any]:
    site, give_up = visit.site, time.monotonic() + MAX_SECONDS
    store = scoring_store(site.settings, lambda _: None)
    trial = RuleTrial(replace(site.settings, rules=rules), store, None, site.scorer())
    tried, caught = 0, []
    for dossier in _kept_mail(visit):
        if time.monotonic() > give_up:
            break
        mail = None
        with suppress(PostsiftError):  # one that cannot be read is not counted as tried
            mail = dossier.mail()
        if mail:
            tried += 1
            row = dossier.verdict
            found = tuple(
                each
                for each in unpack_findings(row.findings)
                if each.fact not in OF_ORDERS | PERSONAL
            )
            is_checked = any(fact in AUTHENTICATION for fact, _ in found)
            envelope = Envelope("stored", row.client, row.sender, dossier.recipients, row.helo)
            envelope.coverage = Coverage.ALL if is_checked else Coverage.NONE
            if hit := trial.hit(mail, envelope, found, dossier.id):
                caught.append(Caught(dossier, badge_of(dossier), hit.rules, hit.score))
    caught.sort(key=lambda each: each.score)
    wanted = sum(each.score < site.settings.tag_at for each in caught)
    return {"tried": tried, "hits": len(caught), "wanted": wanted, "caught": caught[:PAGE_ROWS]}


def _kept_mail(visit: Visit) -> Iterator[Dossier]:
    """The newest first."""
    site, query = visit.site, Query(visit.scope, is_outgoing=False)
    site.catch_up()
    kept, copied = (
        find(site.quarantine, query, KEPT, MAX_TRIED),
        find(site.history, query, VERDICT, MAX_TRIED),
    )
    copies = MAX_TRIED if site.settings.history_content == "message" else 0
    hits = merged(
        kept._replace(hits=kept.hits[:MAX_TRIED]), copied._replace(hits=copied.hits[:copies])
    ).hits
    for start in range(0, len(hits), PAGE_ROWS):
        yield from dossiers_of(site, visit.scope, hits[start : start + PAGE_ROWS])
