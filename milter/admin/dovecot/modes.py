"""Whether the mail user, whoever that is, can read and run our files, and reach the socket."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from milter.admin.dovecot.doveconf import Protocol
from milter.admin.dovecot.wiring import FILE, FOLDER, our_programs, our_scripts
from spam_model.store.ownership import ROOT

READABLE = 0o644
RUNNABLE = 0o755
"""For a program or a folder."""


def wanted_modes(
    config: Path, protocols: Mapping[str, Protocol], own_verdicts: bool
) -> dict[Path, int]:
    """The mode for each path of ours. A program folder of the site's own is not among them."""
    folder = config.parent / FOLDER
    scripts = our_scripts(folder, own_verdicts)
    binaries = [script.with_suffix(".svbin") for script in scripts]
    runnable = [folder, *our_programs(folder, protocols, own_verdicts)]
    readable = [config.parent / FILE, *scripts, *binaries]
    return dict.fromkeys(runnable, RUNNABLE) | dict.fromkeys(readable, READABLE)


def closed_paths(modes: dict[Path, int]) -> Iterator[str]:
    for path, wanted in modes.items():
        if os.access(path, os.F_OK):  # other checks name what is missing
            mode = stat.S_IMODE(path.stat().st_mode)
            if wanted & ~mode & stat.S_IRWXO:
                yield f"{path} has mode {mode:03o}, and the mail user needs {wanted:o}"


def closed_to_delivery(socket: Path) -> Iterator[str]:
    """Delivery runs in none of the daemon's groups, so only the bits for others count."""
    for folder in reversed(socket.resolve().parents):
        if folder.exists() and not folder.stat().st_mode & stat.S_IXOTH:
            yield (
                f"the mail user cannot enter {folder}. Put delivery_socket in the service's own "
                "folder, /run/postsift, or another that all can enter, and restart postsift"
            )
            return
    if socket.exists() and not socket.stat().st_mode & stat.S_IWOTH:
        yield f"the mail user cannot write to {socket}. Restart postsift"


def closed_folders_above(ours: Iterable[Path]) -> Iterator[str]:
    """The site's folders that only root can enter. One of another owner or group may be right."""
    paths = [path.resolve() for path in ours]
    above = {folder for path in paths for folder in path.parents}.difference(paths)
    for folder in sorted(folder for folder in above if os.access(folder, os.F_OK)):
        facts = folder.stat()
        may_enter = stat.S_IXOTH if facts.st_gid == ROOT else stat.S_IXOTH | stat.S_IXGRP
        if facts.st_uid == ROOT and not facts.st_mode & may_enter:
            yield f"the mail user cannot enter {folder}. Run: chmod o+x {folder}"
