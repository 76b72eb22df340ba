"""`postsift status`: whether the daemon is up, its model, what it has learned and done today.

It is asked when something is wrong, so a part that cannot be read costs only its own line.
"""

import json
import time
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, model_option, state_option
from milter.cli.output import printable, warn
from milter.config.settings import Settings
from milter.daemon.status_file import model_facts, running_daemons
from milter.pipeline.verdict import Action, Cause
from spam_model.errors import PostsiftError
from spam_model.model.file import STARTER, load_model
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store
from spam_model.store.history.verdicts import Warn, count_since

EXIT_NOT_RUNNING = 3  # as with `systemctl status`
STORE_WAIT_SECONDS = 2
_AGE_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_NOTABLE = (Cause.WOULD_REJECT, Cause.SCORING_FAILED, Cause.DEADLINE)
_UNKNOWN = "unknown: see the warning"

Fact = TypeVar("Fact")


@click.command()
@click.option("--check", is_flag=True, help="Exit with 3 if no daemon is running, for scripts.")
@json_option
@model_option
@state_option
@config_option
def status(
    check: bool, as_json: bool, model: Path | None, state: Path | None, config: Path | None
) -> None:
    """Show the daemon, the model, the corrections and today's counts.

    \b
    Example:
      postsift status --state /var/lib/postsift
    """
    settings = settings_despite_faults(state, config)
    facts, broken = _gather(settings, model)
    for fault in facts["faults"]:
        warn(fault)
    click.echo(json.dumps(facts) if as_json else _describe(facts, settings))
    if broken:
        raise SystemExit(1)
    if check and not facts["running"]:
        raise SystemExit(EXIT_NOT_RUNNING)


def _gather(settings: Settings, named_model: Path | None) -> tuple[dict[str, Any], bool]:
    """The facts, and whether the store or the model is damaged or unreadable."""
    state = Store(settings.state_folder, STORE_WAIT_SECONDS)
    daemons = running_daemons(settings.state_folder)
    faults: list[str] = []
    errors: list[Exception] = []

    def attempt(part: str, read: Callable[[], Fact]) -> Fact | None:
        try:
            return read()
        except Exception as error:  # damage takes many shapes
            errors.append(error)
            expected = isinstance(error, PostsiftError)
            faults.append(str(error) if expected else f"cannot read {part}: {error!r}")
            return None

    stored = attempt(
        "the store",
        lambda: (state.corrections.count(), state.models.held(), state.models.model_path()),
    )
    counts, held, current = stored or (None, None, None)
    model: dict[str, str] | None = None
    if named_model:
        model = model_facts(load_model(named_model))
    elif daemons:
        model = daemons[0]["model"]
    elif path := settings.model or current:
        model = attempt("the model", lambda: model_facts(load_model(path)))
    broken = not all(isinstance(error, StoreLocked) for error in errors)
    today = None
    if settings.history_days:
        today = attempt("the history", lambda: _count_today(settings.state_folder, faults.append))
    return {
        "running": bool(daemons),
        "daemons": daemons,
        "state": str(settings.state_folder),
        "model": model and model | {"starter": model["version"] == load_model(STARTER).version},
        "promotion_held": held,
        "corrections": counts and {"ham": counts[0], "spam": counts[1]},
        "today": today,
        "faults": faults,
    }, broken


def _count_today(state: Path, damaged: Warn) -> dict[str, Any]:
    midnight = time.mktime(date.today().timetuple())
    actions: Counter[str] = Counter(dict.fromkeys(Action, 0))
    causes: Counter[str] = Counter()
    for action, cause, count in count_since(state, midnight, damaged):
        actions[action] += count
        causes[cause] += count
    return {"messages": actions.total(), "actions": actions, "causes": causes}


def _describe(facts: dict[str, Any], settings: Settings) -> str:
    model, learned, today = facts["model"], facts["corrections"], facts["today"]
    uncounted = _UNKNOWN if settings.history_days else "not counted, since history_days is off"
    held = "; promotion is held after a rollback" if facts["promotion_held"] else ""
    daemons = list(map(_describe_daemon, facts["daemons"])) or ["not running on this state folder"]
    reload_errors = [daemon.get("reload_error") for daemon in facts["daemons"]]
    rows = [
        *(("Daemon", daemon) for daemon in daemons),
        *(("Reload", f"FAILED: {error}") for error in reload_errors if error),
        ("State", facts["state"] + ("" if Path(facts["state"]).exists() else " does not exist")),
        ("Model", (_describe_model(model) if model else _UNKNOWN) + held),
        ("Corrections", f"{learned['spam']} spam, {learned['ham']} ham" if learned else _UNKNOWN),
        ("Today", _describe_today(today) if today else uncounted),
    ]
    return "\n".join(printable(f"{label:<12} {text}") for label, text in rows)


def _describe_model(model: dict[str, Any]) -> str:
    age = _age(datetime.fromisoformat(model["created"]).timestamp())
    origin = f"the starter, installed {age} ago" if model["starter"] else f"{age} old"
    return f"{model['version']}, {origin}"


def _describe_today(today: dict[str, Any]) -> str:
    counts = [f"{count} {action}" for action, count in today["actions"].items()]
    counts += [f"{today['causes'][cause]} {cause}" for cause in _NOTABLE if today["causes"][cause]]
    return f"{_plural(today['messages'], 'message')}: {', '.join(counts)}"


def _describe_daemon(daemon: dict[str, Any]) -> str:
    listeners = ", ".join(f"{name} {address}" for name, address in daemon["listeners"].items())
    return (
        f"running for {_age(daemon['started'])} (pid {daemon['pid']}, "
        f"{_plural(daemon['workers'], 'worker')}): {listeners}"
    )


def _age(since: float) -> str:
    seconds = max(1, time.time() - since)
    return next(_plural(int(seconds / size), unit) for unit, size in _AGE_UNITS if seconds >= size)


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
