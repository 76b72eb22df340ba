"""What `status` and `doctor` say of the shared database, and of this server's distance from it."""

import math
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from milter.admin.ages import age, plural
from milter.admin.diagnosis import Diagnosis, Level
from milter.config.settings import Settings
from milter.config.stores import BRIEF_WAIT_SECONDS, shared_store
from milter.daemon.courier.delivery import waiting_in
from milter.records.freshness import STALE_SECONDS, Freshness
from spam_model.errors import PostsiftError
from spam_model.store.mirror.following import FOLLOWERS
from spam_model.store.mirror.outbox import FOLDER, Outbox
from spam_model.store.opening import left_behind
from spam_model.store.ownership import as_owner

_PARTS = {
    "corrections": "models and corrections",
    "correspondents": "correspondents and outgoing counts",
}
_LANES = {
    "quarantine": "messages for the quarantine",
    "counts": "outgoing counts",
    "notices": "notices about logins",
    "history": "verdicts",
    "copies": "copies of mail",
}


def database_facts(settings: Settings, is_running: bool) -> dict[str, Any]:
    """With no daemon, nothing keeps the mirror current, and nothing scores from it."""
    state, servers, fault = settings.state_folder, None, ""
    try:
        found = shared_store(settings, BRIEF_WAIT_SECONDS).servers.all()
        servers = [
            {
                "name": each.name,
                "seconds_ago": each.seconds_ago,
                "silent": each.is_silent,
                **each.facts,
            }
            for each in found
            if not each.has_stopped
        ]
    except PostsiftError as error:
        fault = str(error)
    followed, _, faults = Freshness.read(state)
    behind = {name: followed.get(name, 0) for name in FOLLOWERS if is_running}
    return {
        "url": str(settings.database),
        "fault": fault,
        "servers": servers,
        "is_followed": is_running,
        "daemon_faults": faults if is_running else [],
        "stale_since": {part: t for part, t in behind.items() if t < time.time() - STALE_SECONDS},
        "outbox": {lane.name: waiting_in(lane)._asdict() for lane in Outbox(state).lanes},
    }


def database_warnings(facts: dict[str, Any], settings: Settings) -> Iterator[tuple[str, str]]:
    """Each with its subject. The database's own `fault` is not among them."""
    if not facts["fault"]:
        for fault in facts["daemon_faults"]:
            yield "Courier", fault + " A new password needs a reload." * ("password auth" in fault)
    if advice := left_behind(settings.state_folder):
        yield "Old files", advice
    for part, since in facts["stale_since"].items():
        what = _PARTS.get(part, part)
        has = (
            f"the {what} as they were {age(since)} ago" if since else f"never had the site's {what}"
        )
        yield "Stale", f"the daemon has {has}"
    usual_seconds = STALE_SECONDS if facts["is_followed"] else -math.inf
    for lane, waiting in facts["outbox"].items():
        what, folder = _LANES.get(lane, lane), settings.state_folder / FOLDER / lane
        if waiting["rows"] and waiting["since"] <= time.time() - usual_seconds:
            full = ". It takes no more" * waiting["is_closed"]
            yield (
                "Outbox",
                f"{what} waiting: {waiting['rows']:,}, for {age(waiting['since'])}{full}",
            )
        if waiting["refused"]:
            fix = "The log says why. Take .refused off a name to try it again, or delete the file."
            yield "Outbox", f"files set aside in {folder}: {waiting['refused']}. {fix}"
    servers = facts["servers"] or []
    for server in servers:
        if server["silent"]:
            since = time.time() - server["seconds_ago"]
            yield "Server", f"{server['name']} has not been heard from for {age(since)}"
    heard = [server["settings"] for server in servers if not server["silent"]]
    if differing := sorted({key for own in heard for key in own if own[key] != heard[0].get(key)}):
        yield "Server", f"the servers differ in {', '.join(differing)}. Give each the same."


def examine_database(settings: Settings, is_running: bool) -> Iterator[Diagnosis]:
    """The first says whether it answers."""
    facts = database_facts(settings, is_running)
    if facts["fault"]:
        yield Diagnosis(Level.FAILED, "database", facts["fault"])
    else:
        heard = sum(not server["silent"] for server in facts["servers"])
        yield Diagnosis(
            Level.OK, "database", f"{facts['url']} answers, for {plural(heard, 'server')}"
        )
    for subject, text in database_warnings(facts, settings):
        yield Diagnosis(Level.WARNING, subject.lower(), text)
    if path := settings.database_password_file:
        yield from (Diagnosis(Level.WARNING, "password", each) for each in _doubts(path, settings))


def _doubts(password_file: Path, settings: Settings) -> Iterator[str]:
    try:
        with as_owner(settings.state_folder), password_file.open() as file:
            if os.fstat(file.fileno()).st_mode & stat.S_IROTH:
                yield f"all may read {password_file}. Run: chmod o-r {password_file}"
    except FileNotFoundError:
        return  # the first diagnosis has said so
    except OSError:
        yield (
            f"the daemon's user cannot read {password_file}, so a reload fails. Give it that "
            "user's group, and mode 640."
        )
