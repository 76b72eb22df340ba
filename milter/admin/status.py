"""The facts that `postsift status` shows: the daemon, its model, the corrections and today's mail.

They are asked for when something is wrong, so a part that cannot be read costs only its own facts.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from milter.admin.correspondents import stored_correspondents
from milter.admin.logins import named_logins
from milter.checks.gateways import gateway_advice
from milter.config.settings import Settings
from milter.config.stores import daemon_store, site_store
from milter.config.values import OFF
from milter.daemon.status_file import model_facts, running_daemons
from milter.pipeline.verdict import Action
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.model.file import STARTER, load_model
from spam_model.store.database import StoreLocked
from spam_model.store.history.verdicts import History, Warn
from spam_model.store.quarantine.messages import Census

STORE_WAIT_SECONDS = 2
NEARLY_FULL_SHARE = 0.9
UNSEEN_DAYS = 2

Part = TypeVar("Part")


class Status(NamedTuple):
    facts: dict[str, Any]
    """As `status --json` prints them. A part that could not be read is None."""
    broken: bool
    """The store or the model is damaged or unreadable, and not merely locked."""


def gather(settings: Settings, named_model: Path | None = None) -> Status:
    daemons = running_daemons(settings.state_folder)
    store, database = site_store(settings, STORE_WAIT_SECONDS), None
    faults: list[str] = []
    if settings.database:
        from milter.admin.database import database_facts

        database = database_facts(settings, bool(daemons))
        if database["fault"]:
            faults.append(database["fault"])
            store = daemon_store(settings, STORE_WAIT_SECONDS)
    is_reached = not faults
    errors: list[Exception] = []

    def attempt(part: str, read: Callable[[], Part]) -> Part | None:
        try:
            return read()
        except Exception as error:  # damage takes many shapes
            errors.append(error)
            expected = isinstance(error, PostsiftError)
            faults.append(str(error) if expected else f"cannot read {part}: {error!r}")
            return None

    stored = attempt("the store", lambda: (store.corrections.count(), store.models.held()))
    counts, held = stored or (None, None)
    model: dict[str, str] | None = None
    if named_model:
        model = model_facts(load_model(named_model))
    elif daemons:
        model = daemons[0]["model"]
    elif path := settings.model:
        model = attempt("the model", lambda: model_facts(load_model(path)))
    elif stored:
        model = attempt("the model", lambda: model_facts(store.models.load_current()))
    if stored and not settings.model and (fault := attempt("the model", store.models.fault)):
        faults.append(fault)
        errors.append(PostsiftError(fault))
    broken = not all(isinstance(error, StoreLocked) for error in errors)
    today = None
    if settings.history_days and is_reached:
        today = attempt("the history", lambda: _count_today(store.history, faults.append))
    notices = attempt("outgoing mail", lambda: [each._asdict() for each in named_logins(store)])
    if notices is not None:
        attempt("correspondents", lambda: stored_correspondents(settings, store))
    census = attempt("the quarantine", store.quarantine.census) if is_reached else None
    facts = {
        "running": bool(daemons),
        "daemons": daemons,
        "state": str(settings.state_folder),
        "database": database,
        "model": model and model | {"starter": model["version"] == load_model(STARTER).version},
        "promotion_held": held,
        "corrections": counts and {"ham": counts[0], "spam": counts[1]},
        "today": today,
        "outgoing": notices,
        "quarantine": census and census._asdict(),
        "faults": faults,
    }
    return Status(facts, broken)


def quarantine_warnings(settings: Settings, census: Census) -> Iterator[str]:
    if census.waiting_bytes > NEARLY_FULL_SHARE * settings.max_quarantine_bytes:
        yield (
            "it is nearly full, and what does not fit is tagged and delivered. Raise "
            "max_quarantine_bytes, or lower quarantine_days."
        )
    if census.oldest_unseen and census.oldest_unseen < time.time() - UNSEEN_DAYS * DAY_SECONDS:
        yield (
            f"mail has been there for over {UNSEEN_DAYS} days, and in no digest. Run `postsift "
            "quarantine digest` daily, as postsift-digest.timer does."
        )


def describe_senders(daemon: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if (resolver := daemon.get("dns")) == OFF:
        yield "DNS", "off, so senders go unchecked"
    elif daemon.get("resolver_down"):
        yield "DNS", f"DOWN: the resolver ({resolver}) does not answer, so senders go unchecked"
    elif resolver:
        yield "DNS", resolver
    for zone, fault in daemon.get("dns_lists", {}).items():
        yield "DNS list", f"{zone} is SUSPENDED, since {fault}" if fault else zone
    if gateways := daemon.get("gateways"):
        yield "Gateway", gateway_advice(gateways)


def _count_today(history: History, damaged: Warn) -> dict[str, Any]:
    midnight = time.mktime(date.today().timetuple())
    actions: Counter[str] = Counter(dict.fromkeys(Action, 0))
    causes: Counter[str] = Counter()
    for action, cause, count in history.count_since(midnight, damaged):
        actions[action] += count
        causes[cause] += count
    return {"messages": actions.total(), "actions": actions, "causes": causes}
