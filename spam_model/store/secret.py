"""The state folder's secret, which keys the hashes of correspondents and seals tickets.

It has a file of its own, so that a copy of the SQLite files alone gives nothing away.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from spam_model.atomic import write_atomically
from spam_model.store.database import StoreDamaged, guarded
from spam_model.store.ownership import create_folder

FILE_NAME = "secret.key"
SECRET_BYTES = 32
KEY_IS_MISSING = f"{FILE_NAME} is missing from the state folder, so correspondents cannot be read"
_LAST_RESORT = "Deleting it makes postsift forget whom users have written to."


class Secret:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME

    def read(self) -> bytes | None:
        """None while there is none."""
        with guarded(self._path, _LAST_RESORT), suppress(FileNotFoundError):
            if len(secret := self._path.read_bytes()) != SECRET_BYTES:
                raise StoreDamaged(f"{self._path} is damaged: restore it. {_LAST_RESORT}")
            return secret
        return None

    def replace(self, secret: bytes) -> None:
        with guarded(self._path, _LAST_RESORT):
            create_folder(self._path.parent)
            write_atomically(self._path, secret, 0o600)

    def read_or_create(self) -> bytes:
        while not (secret := self.read()):
            with guarded(self._path, _LAST_RESORT):
                create_folder(self._path.parent)
                with tempfile.NamedTemporaryFile(dir=self._path.parent, prefix=".") as draft:
                    draft.write(os.urandom(SECRET_BYTES))
                    draft.flush()
                    os.fsync(draft.fileno())
                    try:
                        os.link(draft.name, self._path)  # so that of two at once, one wins
                    except FileExistsError:
                        self._path.stat()  # which names a link that leads nowhere
        return secret
