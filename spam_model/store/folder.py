"""The store that a state folder holds. The other kinds of store are its subclasses."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from spam_model.store.console.accounts import Accounts
from spam_model.store.console.audit_log import AuditLog
from spam_model.store.console.schema import CONSOLE_FILE
from spam_model.store.corrections import Corrections
from spam_model.store.history.contents import CONTENTS_FILE, Contents
from spam_model.store.history.in_file import VerdictsInFile
from spam_model.store.history.schema import HISTORY_FILE
from spam_model.store.history.verdicts import History, VerdictTable
from spam_model.store.lists import LISTS_FILE, StoredLists
from spam_model.store.model_files import ModelFiles
from spam_model.store.models import ModelVersions
from spam_model.store.outgoing.logins import Logins
from spam_model.store.outgoing.marks import Marks
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.part import Part
from spam_model.store.quarantine.messages import Quarantine
from spam_model.store.quarantine.passes import Passes
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from spam_model.store.secret import Secret
from spam_model.store.snapshot_files import SnapshotFiles
from spam_model.store.store_file import MAIN_FILE, FileKind, StoreFile
from spam_model.store.watch import Watch

if TYPE_CHECKING:
    from spam_model.store.postgres.database import Database

LOCK_WAIT_SECONDS = 120
MIRROR_FOLDER = "mirror"
"""In the state folder of a server whose store is in PostgreSQL."""
FRESHNESS_FILE = Path(MIRROR_FOLDER, "freshness.json")
"""Only a daemon that uses PostgreSQL writes it."""
PARTS = (MAIN_FILE, LISTS_FILE, OUTGOING_FILE, QUARANTINE_FILE, CONTENTS_FILE, CONSOLE_FILE)
"""All but the history, whose file has ways of its own."""
ALL_PARTS = (*PARTS, HISTORY_FILE)


class Store:
    is_mirror = False
    database: "Database | None" = None

    def __init__(self, folder: Path, wait_seconds: float = LOCK_WAIT_SECONDS) -> None:
        """Each call waits for another process's lock, and after `wait_seconds` raises StoreLocked.

        The history has short waits of its own: its writer tries again, and its reader is a person.
        """
        self.folder = Path(folder)
        self._wait_seconds = wait_seconds
        self.parts = {kind: self._part(kind) for kind in PARTS}
        """For this package alone."""
        main, lists, outgoing, kept, contents, console = self.parts.values()
        self.place = main.place
        self.model_files = self._model_files()
        self.models = ModelVersions(main, self.model_files)
        self.corrections = Corrections(main)
        self.snapshot_files = SnapshotFiles(self.folder)
        self.history = History(self._verdict_table())
        self.marks = Marks(outgoing)
        self.logins = Logins(outgoing)
        self.lists = StoredLists(lists)
        self.contents = Contents(contents)
        self.quarantine = Quarantine(kept)
        self.passes = Passes(kept)
        self.accounts = Accounts(console)
        self.audit_log = AuditLog(console)
        self.secret = Secret(self.folder)

    def watch_outgoing(self) -> Watch:
        """For `marks` and `logins`."""
        return self.parts[OUTGOING_FILE].watch()

    def check_writable(self) -> None:
        """Raises PostsiftError now, for a caller that would write only after long work."""
        with self.parts[MAIN_FILE].writing():
            pass

    def turn(
        self, job: str, waiting: Callable[[], None] | None = None
    ) -> AbstractContextManager[bool]:
        """Whether no other server is at this job. Given `waiting`, it calls that and waits."""
        return nullcontext(True)

    def once(
        self, kind: FileKind, tokens: Collection[str], settled: Collection[str]
    ) -> AbstractContextManager[Collection[str]]:
        """Those tokens for which no such block has yet written to this part.

        `settled` are earlier ones that will not come again.
        """
        return nullcontext(tokens)

    def note_word(self, user: str, key: bytes, time: float) -> bool:
        """Whether the user has said nothing of that message since. Only an outbox's can be late."""
        return True

    def _part(self, kind: FileKind) -> Part:
        return StoreFile(self.folder, self._wait_seconds, kind)

    def _model_files(self) -> ModelFiles:
        return ModelFiles(self.folder)

    def _verdict_table(self) -> VerdictTable:
        return VerdictsInFile(self.folder)
