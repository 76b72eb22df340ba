"""`postsift status`: whether the daemon is up, its model, what it has learned and done today."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from milter.admin.ages import age, plural
from milter.admin.status import describe_senders, gather, quarantine_warnings
from milter.checks.people.logins import advice
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, model_option, state_option
from milter.cli.output import printable, warn
from milter.config.settings import MEBIBYTE, Settings
from milter.pipeline.verdict import Action, Cause
from spam_model.store.outgoing.logins import Notice
from spam_model.store.quarantine.messages import Census

EXIT_NOT_RUNNING = 3  # as with `systemctl status`
_NOTABLE = (
    Cause.FORGED, Cause.WOULD_REJECT, Cause.WOULD_QUARANTINE, Cause.QUARANTINE_FAILED,
    Cause.SCORING_FAILED, Cause.DEADLINE,
)  # fmt: skip
_OPTIONAL = (Action.DEFER, Action.QUARANTINE)
_UNKNOWN = "unknown: see the warning"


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
    facts, broken = gather(settings, model)
    for fault in facts["faults"]:
        warn(fault)
    click.echo(json.dumps(facts) if as_json else _describe(facts, settings))
    if broken:
        raise SystemExit(1)
    if check and not facts["running"]:
        raise SystemExit(EXIT_NOT_RUNNING)


def _describe(facts: dict[str, Any], settings: Settings) -> str:
    model, learned, today = facts["model"], facts["corrections"], facts["today"]
    uncounted = _UNKNOWN if settings.history_days else "not counted, since history_days is off"
    held = "; promotion is held after a rollback" if facts["promotion_held"] else ""
    daemons = list(map(_describe_daemon, facts["daemons"])) or ["not running on this state folder"]
    reload_errors = [daemon.get("reload_error") for daemon in facts["daemons"]]
    rows = [
        *(("Daemon", daemon) for daemon in daemons),
        *(("Reload", f"FAILED: {error}") for error in reload_errors if error),
        *(row for daemon in facts["daemons"] for row in describe_senders(daemon)),
        *(row for daemon in facts["daemons"] for row in _describe_orders(daemon)),
        ("State", facts["state"] + ("" if Path(facts["state"]).exists() else " does not exist")),
        *_describe_database(facts["database"], settings),
        ("Model", (_describe_model(model) if model else _UNKNOWN) + held),
        ("Corrections", f"{learned['spam']} spam, {learned['ham']} ham" if learned else _UNKNOWN),
        ("Today", _describe_today(today) if today else uncounted),
        *(("Quarantine", text) for text in _describe_quarantine(facts["quarantine"], settings)),
        *(("Outgoing", advice(Notice(**notice))) for notice in facts["outgoing"] or ()),
    ]
    return "\n".join(printable(f"{label:<12} {text}") for label, text in rows)


def _describe_database(
    facts: dict[str, Any] | None, settings: Settings
) -> Iterator[tuple[str, str]]:
    if facts:
        from milter.admin.database import database_warnings

        yield "Database", facts["url"] + " CANNOT BE USED: see the warning" * bool(facts["fault"])
        if heard := [each["name"] for each in facts["servers"] or () if not each["silent"]]:
            yield "Servers", ", ".join(heard)
        yield from database_warnings(facts, settings)


def _describe_orders(daemon: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if rules := daemon.get("rules"):
        yield "Rules", f"{rules} loaded"
    for fault in daemon.get("list_faults", ()):
        yield "List", fault


def _describe_quarantine(facts: dict[str, Any] | None, settings: Settings) -> Iterator[str]:
    if facts and (facts["messages"] or settings.has_quarantine):
        census = Census(**facts)
        used, most = census.waiting_bytes / MEBIBYTE, settings.max_quarantine_bytes / MEBIBYTE
        yield f"{plural(census.messages, 'message')}, {used:,.1f} of {most:,.0f} MiB"
        yield from quarantine_warnings(settings, census)


def _describe_model(model: dict[str, Any]) -> str:
    old = age(datetime.fromisoformat(model["created"]).timestamp())
    origin = f"the starter, installed {old} ago" if model["starter"] else f"{old} old"
    return f"{model['version']}, {origin}"


def _describe_today(today: dict[str, Any]) -> str:
    actions = today["actions"].items()
    counts = [f"{count} {action}" for action, count in actions if count or action not in _OPTIONAL]
    counts += [f"{today['causes'][cause]} {cause}" for cause in _NOTABLE if today["causes"][cause]]
    return f"{plural(today['messages'], 'message')}: {', '.join(counts)}"


def _describe_daemon(daemon: dict[str, Any]) -> str:
    listeners = ", ".join(f"{name} {address}" for name, address in daemon["listeners"].items())
    return (
        f"running for {age(daemon['started'])} (pid {daemon['pid']}, "
        f"{plural(daemon['workers'], 'worker')}): {listeners}"
    )
