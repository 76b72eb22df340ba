"""Keeps imports working once root has taken another user's rights, for a while or for good.

Python may lie in root's home folder, as pyenv, pipx and uv put it. Python itself, the libraries and
postsift all import some modules on first use, so no list of them would stay complete. Instead root
holds each such folder of modules open, and an import that fails goes through /proc/self/fd, which
skips the folders above. The modes of the folder and of all in it still apply.
"""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from milter.pipeline.descriptors import FOR_ALL_FORKS


class _HeldFolders:
    def __init__(self, descriptors: dict[Path, int]) -> None:
        self._descriptors = descriptors

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        places = [
            f"/proc/self/fd/{descriptor}/{place.relative_to(folder)}"
            for place in map(Path, sys.path if path is None else path)
            for folder, descriptor in self._descriptors.items()
            if place.is_relative_to(folder)
        ]
        return PathFinder.find_spec(name, places, target)


def keep_in_reach() -> None:
    """For root to call, once. Where everyone can reach Python, it does nothing."""
    descriptors = {}
    for folder in module_folders():
        with suppress(OSError):
            if any(map(is_closed, {*folder.parents, *folder.resolve().parents})):
                descriptors[folder] = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    if descriptors:
        FOR_ALL_FORKS.update(descriptors.values())
        sys.meta_path.append(_HeldFolders(descriptors))


def module_folders() -> set[Path]:
    """Without the script's or the working folder, which Python puts first and may be any."""
    searched = sys.path if sys.flags.safe_path else sys.path[1:]
    return {*map(Path, filter(os.path.isdir, searched)), Path(__file__).parents[2]}


def is_closed(folder: Path) -> bool:
    return not folder.stat().st_mode & stat.S_IXOTH
