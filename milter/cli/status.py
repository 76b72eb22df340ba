"""`postsift status`: whether the daemon is up, its model, what it has learned and done today."""

import json
import time
from collections import Counter
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click

from milter.cli.options import config_option, json_option, model_option, printable, state_option
from milter.config import load_settings
from milter.history import count_since
from milter.presence import model_facts, running_daemons
from milter.settings import Settings
from milter.verdict import Action, Cause
from spam_model.model_file import STARTER, load_model
from spam_model.state import State

EXIT_NOT_RUNNING = 3  # as with `systemctl status`
_AGE_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_NOTABLE = (Cause.WOULD_REJECT, Cause.SCORING_FAILED, Cause.DEADLINE)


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
    facts = _gather(load_settings(config, state=state), model)
    click.echo(json.dumps(facts) if as_json else _describe(facts))
    if check and not facts["running"]:
        raise SystemExit(EXIT_NOT_RUNNING)


def _gather(settings: Settings, named_model: Path | None) -> dict[str, Any]:
    state = State(settings.state_folder)
    ham, spam = state.count_corrections()
    daemons = running_daemons(state.path)
    if daemons and not named_model:
        model = daemons[0]["model"]
    else:
        model = model_facts(load_model(named_model or settings.model or state.model_path()))
    return {
        "running": bool(daemons),
        "daemons": daemons,
        "state": str(state.path),
        "model": model | {"starter": model["version"] == load_model(STARTER).version},
        "promotion_held": state.held(),
        "corrections": {"ham": ham, "spam": spam},
        "today": _count_today(state.path) if settings.history_days else None,
    }


def _count_today(state: Path) -> dict[str, Any]:
    actions: Counter[str] = Counter(dict.fromkeys(Action, 0))
    causes: Counter[str] = Counter()
    for action, cause, count in count_since(state, time.mktime(date.today().timetuple())):
        actions[action] += count
        causes[cause] += count
    return {"messages": actions.total(), "actions": actions, "causes": causes}


def _describe(facts: dict[str, Any]) -> str:
    model, learned = facts["model"], facts["corrections"]
    age = _age(datetime.fromisoformat(model["created"]).timestamp())
    origin = f"the starter, installed {age} ago" if model["starter"] else f"{age} old"
    held = "; promotion is held after a rollback" if facts["promotion_held"] else ""
    daemons = list(map(_describe_daemon, facts["daemons"])) or ["not running on this state folder"]
    reload_errors = [daemon.get("reload_error") for daemon in facts["daemons"]]
    rows = [
        *(("Daemon", daemon) for daemon in daemons),
        *(("Reload", f"FAILED: {error}") for error in reload_errors if error),
        ("State", facts["state"] + ("" if Path(facts["state"]).exists() else " does not exist")),
        ("Model", f"{model['version']}, {origin}{held}"),
        ("Corrections", f"{learned['spam']} spam, {learned['ham']} ham"),
        ("Today", _describe_today(facts["today"])),
    ]
    return "\n".join(printable(f"{label:<12} {text}") for label, text in rows)


def _describe_today(today: dict[str, Any] | None) -> str:
    if today is None:
        return "not counted, since history_days is off"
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
