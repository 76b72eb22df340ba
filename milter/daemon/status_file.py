"""How other processes learn that a daemon is up: a locked file in the state folder."""

import fcntl
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from milter.config.dns import described_resolvers
from milter.config.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.store.ownership import as_owner, create_folder

if TYPE_CHECKING:  # commands that only read the file have no use for NumPy
    from spam_model.model.classifier import Model

_PATTERN = "daemon-*.json"


class StatusFile:
    """The lock ends with the daemon's processes, so a file that they leave behind fools no one."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._path = state / _PATTERN.replace("*", os.urandom(4).hex())
        self._file: IO[str] | None = None

    def write(self, facts: dict[str, Any]) -> None:
        try:
            self._replace(facts)
        except OSError as error:
            raise PostsiftError(
                f"cannot write to the state folder {self._state}: {error.strerror}. "
                "Create it for the daemon's user, and check the free space."
            ) from error

    def _replace(self, facts: dict[str, Any]) -> None:
        create_folder(self._state)
        with as_owner(self._state):
            for path in self._state.glob(_PATTERN):
                if _read_if_locked(path) is None:
                    path.unlink(missing_ok=True)
            draft = self._path.with_suffix(".new")
            draft.touch(mode=0o600)
            file = draft.open("w")
            fcntl.flock(file, fcntl.LOCK_EX)
            json.dump(facts, file)
            file.flush()
            draft.replace(self._path)
        if self._file:
            self._file.close()
        self._file = file

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def model_facts(model: "Model") -> dict[str, str]:
    return {"version": model.version, "created": model.info["created"]}


def settings_facts(settings: Settings) -> dict[str, Any]:
    """A release must know the next hop, even if that was given as a flag."""
    next_hop = {
        "relay": settings.relay and str(settings.relay),
        "identity": settings.relay_identity,
        "maildir": settings.deliver_to and str(settings.deliver_to.absolute()),
    }
    return {
        "workers": settings.workers,
        "dns": described_resolvers(settings.dns),
        "next_hop": next_hop if settings.listen else None,
        "rules": len(settings.rules),
    }


def running_daemons(state: Path) -> list[dict[str, Any]]:
    try:
        with as_owner(state):
            # Not glob, which finds nothing in a folder that it may not read.
            files = [path for path in state.iterdir() if path.match(_PATTERN)]
            return [facts for path in files if (facts := _read_if_locked(path))]
    except FileNotFoundError:
        return []
    except PermissionError as error:
        raise PostsiftError(f"cannot read {state}. Run as root or as the daemon's user.") from error
    except NotADirectoryError as error:
        raise PostsiftError(f"{state} is not a folder. Choose another with --state.") from error


def _read_if_locked(path: Path) -> dict[str, Any] | None:
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return json.load(file)
    return None
