"""The store that a state folder holds."""

from pathlib import Path

from spam_model.store.corrections import Corrections
from spam_model.store.history.contents import CONTENTS_FILE, Contents
from spam_model.store.history.verdicts import History
from spam_model.store.lists import LISTS_FILE, StoredLists
from spam_model.store.models import ModelVersions
from spam_model.store.outgoing.logins import Logins
from spam_model.store.outgoing.marks import Marks
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.quarantine.messages import Quarantine
from spam_model.store.quarantine.passes import Passes
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from spam_model.store.secret import Secret
from spam_model.store.snapshot_files import SnapshotFiles
from spam_model.store.store_file import StoreFile
from spam_model.store.watch import Watch

LOCK_WAIT_SECONDS = 120


class Store:
    def __init__(self, folder: Path, wait_seconds: float = LOCK_WAIT_SECONDS) -> None:
        """Each call waits for another process's lock, and after `wait_seconds` raises StoreLocked.

        The history has short waits of its own: its writer tries again, and its reader is a person.
        """
        self._file = StoreFile(Path(folder), wait_seconds)
        self.models = ModelVersions(self._file)
        self.corrections = Corrections(self._file)
        self.snapshot_files = SnapshotFiles(self._file)
        self.history = History(Path(folder))
        self._outgoing = outgoing = StoreFile(Path(folder), wait_seconds, OUTGOING_FILE)
        self.marks = Marks(outgoing)
        self.logins = Logins(outgoing)
        self.lists = StoredLists(StoreFile(Path(folder), wait_seconds, LISTS_FILE))
        self.contents = Contents(StoreFile(Path(folder), wait_seconds, CONTENTS_FILE))
        kept = StoreFile(Path(folder), wait_seconds, QUARANTINE_FILE)
        self.quarantine = Quarantine(kept)
        self.passes = Passes(kept)
        self.secret = Secret(Path(folder))

    def watch_outgoing(self) -> Watch:
        """For `marks` and `logins`."""
        return self._outgoing.watch()

    def check_writable(self) -> None:
        """Raises PostsiftError now, for a caller that would write only after long work."""
        with self._file.writing():
            pass
