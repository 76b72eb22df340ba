"""The backup's file. Any fault in one raises PostsiftError."""

import errno
import json
import os
import re
import shutil
import time
import zipfile
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import IO

from spam_model.atomic import sync
from spam_model.errors import PostsiftError
from spam_model.store.folder import ALL_PARTS
from spam_model.store.ownership import as_owner
from spam_model.store.secret import FILE_NAME as SECRET_FILE
from spam_model.store.store_file import has_room

FORMAT = 1
MANIFEST = "postsift-backup.json"
MAX_MANIFEST_BYTES = 1 << 20
_NAMES = (*(kind.name for kind in ALL_PARTS), SECRET_FILE)
MEMBER = re.compile("|".join((*map(re.escape, _NAMES), r"model-[0-9A-Za-z]{1,64}\.model")))
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, RuntimeError,
    TypeError, ValueError, OverflowError,
)  # fmt: skip


def is_backup(path: Path) -> bool:
    """Its first member says so, even if the rest is damaged."""
    with path.open("rb") as file:
        return MANIFEST.encode() in file.read(100)


def pack(folder: Path, path: Path) -> None:
    """`folder` is on the same disk, and is used up. `path` is replaced in one step."""
    members = {each.name: each.stat().st_mtime for each in sorted(folder.iterdir())}
    manifest = {"format": FORMAT, "release": version("postsift"), "time": time.time()}
    draft = folder / "draft"
    draft.touch(0o600)
    with zipfile.ZipFile(
        draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        archive.writestr(MANIFEST, json.dumps(manifest | {"files": members}))
        for name in members:
            archive.write(folder / name, name)
            (folder / name).unlink()
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def unpack(file: IO[bytes], folder: Path) -> float:
    """Each member's checksum is verified. Returns the time of the backup."""
    try:
        with zipfile.ZipFile(file) as archive:
            with archive.open(MANIFEST) as text:
                manifest = json.loads(text.read(MAX_MANIFEST_BYTES))
            members = dict(manifest["files"])
            if manifest["format"] > FORMAT or not all(map(MEMBER.fullmatch, members)):
                raise PostsiftError("it is from a later release. Upgrade postsift.")
            size = sum(archive.getinfo(name).file_size for name in members)
            with as_owner(folder):
                if not has_room(folder, size):
                    raise PostsiftError(f"it needs {size >> 20:,} MiB free in {folder.parent}.")
                for name, written in members.items():
                    (folder / name).touch(0o600)
                    with archive.open(name) as packed, (folder / name).open("wb") as plain:
                        shutil.copyfileobj(packed, plain)
                    os.utime(folder / name, (written, written))
            return time.mktime(time.localtime(manifest["time"]))
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise PostsiftError(
            "it is damaged, cut short, or no file that `postsift backup` has made."
        ) from error
