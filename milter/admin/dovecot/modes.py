"""Whether the mail user, whoever that is, can read and run our files in Dovecot's config."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from milter.admin.dovecot.wiring import (
    FILE,
    FILING_SCRIPT,
    FOLDER,
    LEARNING_PROGRAM,
    LEARNING_SCRIPT,
)
from spam_model.store.ownership import ROOT

READABLE = 0o644
RUNNABLE = 0o755
"""For a program or a folder."""


def wanted_modes(config: Path, pipe_folder: str | Path) -> dict[Path, int]:
    """The mode for each path of ours. A pipe folder of the site's own is not among them."""
    folder = config.parent / FOLDER
    scripts = [folder / FILING_SCRIPT, folder / LEARNING_SCRIPT]
    binaries = [script.with_suffix(".svbin") for script in scripts]
    runnable = [folder, Path(pipe_folder or folder, LEARNING_PROGRAM)]
    readable = [config.parent / FILE, *scripts, *binaries]
    return dict.fromkeys(runnable, RUNNABLE) | dict.fromkeys(readable, READABLE)


def closed_paths(modes: dict[Path, int]) -> Iterator[str]:
    for path, wanted in modes.items():
        if os.access(path, os.F_OK):  # other checks name what is missing
            mode = stat.S_IMODE(path.stat().st_mode)
            if wanted & ~mode & stat.S_IRWXO:
                yield f"{path} has mode {mode:03o}, and the mail user needs {wanted:o}"


def closed_folders_above(ours: Iterable[Path]) -> Iterator[str]:
    """The site's folders that only root can enter. One of another owner or group may be right."""
    paths = [path.resolve() for path in ours]
    above = {folder for path in paths for folder in path.parents}.difference(paths)
    for folder in sorted(folder for folder in above if os.access(folder, os.F_OK)):
        facts = folder.stat()
        may_enter = stat.S_IXOTH if facts.st_gid == ROOT else stat.S_IXOTH | stat.S_IXGRP
        if facts.st_uid == ROOT and not facts.st_mode & may_enter:
            yield f"the mail user cannot enter {folder}. Run: chmod o+x {folder}"
