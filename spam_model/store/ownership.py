"""Root working in a state folder that belongs to the daemon's user.

That user decides what the folder holds, so root touches it with that user's rights alone. New
files then have the right owner, and a planted link or journal reaches nothing that is root's.
"""

import ctypes
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spam_model.errors import PostsiftError

ROOT = 0


@contextmanager
def as_owner(folder: Path) -> Iterator[None]:
    """Open files as the owner of `folder`, or of its nearest parent while it does not exist."""
    if os.geteuid() != ROOT:
        yield
        return
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    owner = nearest.stat()
    if nearest.lstat().st_uid not in (ROOT, owner.st_uid):
        raise PostsiftError(f"{nearest} is one user's link to another's folder: name the folder")
    if owner.st_uid == ROOT:
        yield
    elif _only_root_reaches(nearest):
        # A restored backup under /root, say. Its owner can neither open it nor tamper with it.
        try:
            yield
        finally:
            for path in (folder, *folder.iterdir()) if folder.is_dir() else ():
                if path.lstat().st_uid == ROOT and not path.is_symlink():
                    os.lchown(path, owner.st_uid, owner.st_gid)
    else:
        # Unlike seteuid, these change the calling thread alone. Each returns the former id.
        libc = ctypes.CDLL(None)
        group, user = libc.setfsgid(owner.st_gid), libc.setfsuid(owner.st_uid)
        try:
            yield
        finally:
            libc.setfsuid(user)
            libc.setfsgid(group)


def _only_root_reaches(folder: Path) -> bool:
    # From the top down: below a folder that is not root's, its owner can rearrange everything.
    for parent in reversed(folder.absolute().parents):
        status = parent.lstat()
        if status.st_uid != ROOT:
            return False
        if not status.st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            return True
    return False


def create_folder(folder: Path) -> None:
    with as_owner(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def may_write(path: Path) -> bool:
    """Whether this thread may change the file, and put a journal beside it."""
    return all(os.access(each, os.W_OK, effective_ids=True) for each in (path, path.parent))
