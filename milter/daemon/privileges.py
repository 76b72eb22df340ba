"""Giving up root, once the listening sockets are bound. An unknown user raises PostsiftError."""

import encodings
import importlib
import logging
import os
import pkgutil
import pwd
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from milter.daemon.python_folders import is_closed, module_folders
from spam_model.errors import PostsiftError
from spam_model.reading.documents.process import document_command
from spam_model.store.ownership import ROOT

log = logging.getLogger(__name__)


class Account(NamedTuple):
    name: str | None
    uid: int
    gid: int

    @property
    def groups(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid) if self.name else []


def serving_account(user: str | None, state: Path) -> Account | None:
    """Who root should become: `user`, else the state folder's owner. None means no change."""
    if user is None:
        owner = state.stat() if os.geteuid() == ROOT and state.exists() else None
        if owner is None or owner.st_uid == ROOT:
            return None
        try:
            user = pwd.getpwuid(owner.st_uid).pw_name
        except KeyError:  # as with a container's volume
            return Account(None, owner.st_uid, owner.st_gid or owner.st_uid)
    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        raise PostsiftError(f"there is no user {user}: create it, or set another `user`") from None
    if os.geteuid() not in (ROOT, entry.pw_uid):
        raise PostsiftError(f"only root can become {user}: start as root or as {user}")
    return None if entry.pw_uid == os.geteuid() else Account(user, entry.pw_uid, entry.pw_gid)


def create_for(account: Account, folder: Path) -> None:
    """Make a folder that the account will need, and could not make for itself."""
    with suppress(OSError):  # if it exists it stays as it is; other trouble shows when it is used
        folder.mkdir(mode=0o700, parents=True)
        os.chown(folder, account.uid, account.gid, follow_symlinks=False)


def become(account: Account) -> None:
    """For good: there is no way back to root."""
    if any(map(is_closed, module_folders())):
        _import_what_mail_needs()
    os.setgroups(account.groups)
    os.setgid(account.gid)
    os.setuid(account.uid)


def move_home(account: Account) -> None:
    """libpq looks there for a certificate, and gives TLS up if it may not look."""
    os.environ["HOME"] = pwd.getpwnam(account.name).pw_dir if account.name else "/"


def python_advice() -> str:
    """For a daemon whose user cannot start the document process."""
    return (
        f"attached files are not read, since the daemon's user cannot run {sys.executable} with "
        "postsift. Install both where all may read them, as docs/install.md does."
    )


def can_run_python(account: Account) -> bool:
    """For root to ask. It starts Python as the document process is started."""
    try:
        ended = subprocess.run(
            document_command(),
            input=b"",
            capture_output=True,
            check=False,
            user=account.uid,
            group=account.gid,
            extra_groups=account.groups,
        )
    except OSError:
        return False
    return ended.returncode == 0


def _import_what_mail_needs() -> None:
    """A folder of modules that is itself closed, as under umask 077, cannot be kept in reach.

    A charset's codec is imported for the first message that needs it.
    """
    for module in pkgutil.iter_modules(encodings.__path__):
        with suppress(ImportError):  # some are for Windows
            importlib.import_module(f"encodings.{module.name}")
    for name in ("difflib", "prometheus_client.core", "tomllib"):
        importlib.import_module(name)
