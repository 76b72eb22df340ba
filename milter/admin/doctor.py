"""The checks of `postsift doctor`, in the order in which one depends on another.

A fault is a Diagnosis, never an exception, so that one run shows as many as it can.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from milter.admin import postfix_settings, probes, sender_checks
from milter.admin.correspondents import stored_correspondents
from milter.admin.diagnosis import RUN_AS_ROOT, Diagnosis, Level
from milter.admin.dovecot import examination
from milter.admin.lists import all_entries
from milter.admin.logins import named_logins
from milter.admin.quarantine.examination import probe_ways_back
from milter.admin.status import STORE_WAIT_SECONDS, quarantine_warnings
from milter.checks import site_config
from milter.checks.people.logins import advice
from milter.config.endpoints import parse_address
from milter.config.loader import DEFAULT_CONFIG, load_settings
from milter.config.settings import Settings
from milter.config.stores import daemon_store, scoring_store, site_store
from milter.daemon.plan import doubts, make_plan
from milter.daemon.privileges import can_run_python, python_advice, serving_account
from milter.daemon.status_file import running_daemons
from spam_model.errors import PostsiftError
from spam_model.scorer import Scorer
from spam_model.store.ownership import ROOT

LISTENERS = ("listen", "milter", "spamd")


def examine(
    config: Path | None,
    state: Path | None,
    postfix_config: Path | None,
    dovecot_config: Path | None,
    recipient: str | None,
) -> Iterator[Diagnosis]:
    """With no `recipient` it sends no test mail, and leaves out Dovecot, which needs root."""
    try:
        settings = load_settings(config, state=state)
        daemons = _visible_daemons(settings.state_folder)
        settings, source = _as_served(settings, daemons, config)
    except (PostsiftError, OSError) as error:
        yield Diagnosis(Level.FAILED, "config", _explained(error))
        return
    yield Diagnosis(Level.OK, "config", source)
    for doubt in doubts(settings):
        yield Diagnosis(Level.WARNING, "config", doubt)
    yield from _check_reload(daemons, [config or DEFAULT_CONFIG, *_rule_files(settings)])
    state = settings.state_folder
    try:
        folder = _check_state(state, settings.user)
    except (PostsiftError, OSError) as error:
        folder = Diagnosis(Level.FAILED, "state", _explained(error))
    yield folder
    yield from _check_python(settings)
    is_reached = True
    if settings.database and folder.level is not Level.FAILED:
        from milter.admin.database import examine_database

        found = list(examine_database(settings, bool(daemons)))
        is_reached = found[0].level is Level.OK
        yield from found
    yield from _check_model(settings, is_reached)
    if is_reached and folder.level is not Level.FAILED:
        yield from _check_people(settings)
        yield from _check_lists(settings)
        yield from _check_quarantine(settings)
    answered = False
    for diagnosis in () if recipient is None else probes.probe_all(settings, recipient):
        answered |= diagnosis.level is Level.OK and diagnosis.subject != probes.NEXT_HOP
        yield diagnosis
    if answered and not daemons and folder.level is not Level.FAILED:
        fix = (
            "Create that folder for the daemon's user and restart it, or name its own with --state."
        )
        yield Diagnosis(Level.WARNING, "daemon", f"it answers, but keeps nothing in {state}. {fix}")
    yield from sender_checks.examine(settings, daemons)
    yield from postfix_settings.examine(settings, postfix_config)
    if recipient is not None:
        yield from examination.examine(settings, dovecot_config)


def _visible_daemons(state: Path) -> list[dict[str, Any]]:
    try:
        return running_daemons(state)
    except PostsiftError:
        return []  # the check of the state folder says why


def _as_served(
    settings: Settings, daemons: list[dict[str, Any]], config: Path | None
) -> tuple[Settings, str]:
    """A daemon that was started with flags alone has only its listeners to be checked by."""
    if any(getattr(settings, name) for name in LISTENERS):
        make_plan(settings)
        return settings, str(config or DEFAULT_CONFIG)
    if not daemons:
        raise PostsiftError(
            f"no listener is set in {config or DEFAULT_CONFIG}, and no daemon runs on "
            f"{settings.state_folder}. Add the lines that `postsift setup postfix` prints, "
            "or name your own file with --config."
        )
    found = daemons[0]["listeners"]
    listeners: dict[str, Any] = {k: parse_address(found[k]) for k in LISTENERS if k in found}
    return replace(settings, **listeners), "it names no listener: using the running daemon's"


def _check_reload(daemons: list[dict[str, Any]], files: list[Path]) -> Iterator[Diagnosis]:
    fix = "Run: systemctl reload postsift"
    changed = max((file.stat().st_mtime for file in files if file.exists()), default=0)
    for daemon in daemons:
        if error := daemon.get("reload_error"):
            yield Diagnosis(Level.FAILED, "daemon", f"its last reload failed ({error}). {fix}")
        elif changed > daemon.get("settings_read", changed):
            yield Diagnosis(Level.WARNING, "daemon", f"it has not read the changed config. {fix}")


def _rule_files(settings: Settings) -> list[Path]:
    from milter.config.rule_files import rule_file_paths

    return rule_file_paths(settings.rule_files)


def _check_python(settings: Settings) -> Iterator[Diagnosis]:
    with suppress(PostsiftError, OSError):  # the check of the state folder says why
        account = serving_account(settings.user, settings.state_folder)
        if account and not can_run_python(account):
            yield Diagnosis(Level.FAILED, "Python", python_advice())


def _check_model(settings: Settings, is_reached: bool) -> Iterator[Diagnosis]:
    try:
        store = scoring_store(settings, lambda _: None) if is_reached else daemon_store(settings)
        version = Scorer.open(settings.model, store, site_config(settings)).model.version
        if fault := not settings.model and store.models.fault():
            raise PostsiftError(fault)
        yield Diagnosis(Level.OK, "model", version)
    except (PostsiftError, OSError) as error:
        yield Diagnosis(Level.FAILED, "model", _explained(error))


def _check_lists(settings: Settings) -> Iterator[Diagnosis]:
    faults: list[str] = []
    try:
        if count := len(all_entries(settings, faults.append)):
            yield Diagnosis(Level.OK, "lists", f"entries: {count:,}")
    except PostsiftError as error:
        yield Diagnosis(Level.FAILED, "lists", str(error))
    yield from (Diagnosis(Level.WARNING, "lists", fault) for fault in faults)


def _check_quarantine(settings: Settings) -> Iterator[Diagnosis]:
    try:
        census = site_store(settings, STORE_WAIT_SECONDS).quarantine.census()
    except PostsiftError as error:
        yield Diagnosis(Level.FAILED, "quarantine", str(error))
        return
    for text in quarantine_warnings(settings, census):
        yield Diagnosis(Level.WARNING, "quarantine", text)
    if settings.has_quarantine:
        yield from probe_ways_back(settings)


def _check_people(settings: Settings) -> Iterator[Diagnosis]:
    store = site_store(settings, STORE_WAIT_SECONDS)
    try:
        stored_correspondents(settings, store)
        for notice in named_logins(store):
            yield Diagnosis(Level.WARNING, "outgoing", advice(notice))
    except PostsiftError as error:
        yield Diagnosis(Level.FAILED, "state", str(error))


def _explained(error: PostsiftError | OSError) -> str:
    if isinstance(error, PostsiftError):
        return str(error)
    fix = RUN_AS_ROOT if isinstance(error, PermissionError) else "Correct the path."
    return f"{error.filename}: {error.strerror}. {fix}"


def _check_state(state: Path, user: str | None) -> Diagnosis:
    if not state.exists():
        return Diagnosis(Level.OK, "state", f"{state} does not exist yet")
    account, folder = serving_account(user, state), state.stat()
    uid, name = (account.uid, account.name) if account else (os.geteuid(), None)
    if os.geteuid() not in (ROOT, folder.st_uid):
        return Diagnosis(Level.FAILED, "state", f"{state} is another user's. {RUN_AS_ROOT}")
    strays = [path for path in (state.resolve(), *state.iterdir()) if path.lstat().st_uid != uid]
    if strays := [path for path in strays if path.name != "lost+found"]:
        fix = f"Run: chown -R {name or uid} {state}"
        return Diagnosis(Level.FAILED, "state", f"{strays[0]} is not the daemon's. {fix}")
    if stat.S_IMODE(folder.st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        return Diagnosis(Level.FAILED, "state", f"{state} is not writable. Run: chmod 700 {state}")
    if folder.st_mode & (stat.S_IRWXO | stat.S_IWGRP):
        level = Level.FAILED if folder.st_mode & (stat.S_IWOTH | stat.S_IWGRP) else Level.WARNING
        return Diagnosis(level, "state", f"{state} is open to other users. Run: chmod 700 {state}")
    return Diagnosis(Level.OK, "state", str(state))
