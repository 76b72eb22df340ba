"""The checks of `postsift doctor`, in the order in which one depends on another.

A fault is a Finding, never an exception, so that one run shows as many as it can.
"""

import os
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from milter.addresses import parse_address
from milter.admin import postfix_settings, probes
from milter.admin.findings import Finding, Level
from milter.config import DEFAULT_CONFIG, load_settings
from milter.plan import make_plan
from milter.presence import running_daemons
from milter.privileges import serving_account
from milter.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.scorer import Scorer
from spam_model.state import default_state_path

LISTENERS = ("listen", "milter", "spamd")


def examine(
    config: Path | None, state: Path | None, postfix_config: Path | None, recipient: str
) -> Iterator[Finding]:
    try:
        settings = load_settings(config, state=state)
        state = settings.state or default_state_path()
        settings, source = _as_served(settings, state, config)
    except (PostsiftError, OSError) as error:
        yield Finding(Level.FAILED, "config", _explained(error))
        return
    yield Finding(Level.OK, "config", source)
    try:
        yield _check_state(state, settings.user)
    except (PostsiftError, OSError) as error:
        yield Finding(Level.FAILED, "state", _explained(error))
    try:
        yield Finding(Level.OK, "model", Scorer.open(settings.model, state).model.version)
    except (PostsiftError, OSError) as error:
        yield Finding(Level.FAILED, "model", _explained(error))
    yield from probes.probe_all(settings, state, recipient)
    yield from postfix_settings.examine(settings, postfix_config)


def _as_served(settings: Settings, state: Path, config: Path | None) -> tuple[Settings, str]:
    """A daemon that was started with flags alone has only its listeners to be checked by."""
    daemons = running_daemons(state)
    if daemons and not any(getattr(settings, name) for name in LISTENERS):
        found = daemons[0]["listeners"]
        listeners = {name: parse_address(found[name]) for name in LISTENERS if name in found}
        return replace(settings, **listeners), "it names no listener: using the running daemon's"  # type: ignore[arg-type]
    make_plan(settings)
    return settings, str(config or DEFAULT_CONFIG)


def _explained(error: PostsiftError | OSError) -> str:
    if isinstance(error, PostsiftError):
        return str(error)
    denied = isinstance(error, PermissionError)
    fix = "Run doctor as root or as the daemon's user." if denied else "Correct the path."
    return f"{error.filename}: {error.strerror}. {fix}"


def _check_state(state: Path, user: str | None) -> Finding:
    if not state.exists():
        return Finding(Level.OK, "state", f"{state} does not exist yet. The daemon will make it.")
    account, folder = serving_account(user, state), state.stat()
    uid, name = (account.uid, account.name) if account else (os.geteuid(), str(os.geteuid()))
    strays = [path for path in (state.resolve(), *state.iterdir()) if path.lstat().st_uid != uid]
    if strays := [path for path in strays if path.name != "lost+found"]:
        fix = f"Run: chown -R {name} {state}"
        return Finding(Level.FAILED, "state", f"{strays[0]} is not the daemon's. {fix}")
    if stat.S_IMODE(folder.st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        return Finding(Level.FAILED, "state", f"{state} is not writable. Run: chmod 700 {state}")
    if folder.st_mode & (stat.S_IRWXO | stat.S_IWGRP):
        level = Level.FAILED if folder.st_mode & (stat.S_IWOTH | stat.S_IWGRP) else Level.WARNING
        return Finding(level, "state", f"{state} is open to other users. Run: chmod 700 {state}")
    return Finding(Level.OK, "state", str(state))
