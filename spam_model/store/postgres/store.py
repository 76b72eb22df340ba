"""The store that several servers share. Each call goes to the database, or raises PostsiftError."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from pathlib import Path

from spam_model.days import DAY_SECONDS
from spam_model.store.folder import LOCK_WAIT_SECONDS, MIRROR_FOLDER, Store
from spam_model.store.history.schema import HISTORY_FILE
from spam_model.store.history.verdicts import VerdictTable
from spam_model.store.model_files import ModelFiles
from spam_model.store.part import Part
from spam_model.store.postgres.address import DatabaseAddress
from spam_model.store.postgres.database import Database, SharedPart
from spam_model.store.postgres.files import SharedModelFiles, SharedSecret
from spam_model.store.postgres.schema import COMMON
from spam_model.store.postgres.servers import NOW, Servers
from spam_model.store.postgres.verdicts import SharedVerdicts
from spam_model.store.quarantine.passes import Passes
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from spam_model.store.store_file import MAIN_FILE, FileKind

KEPT_RECEIPT_SECONDS = 30 * DAY_SECONDS


class SharedStore(Store):
    database: Database

    def __init__(
        self,
        state: Path,
        address: DatabaseAddress,
        wait_seconds: float = LOCK_WAIT_SECONDS,
    ) -> None:
        """Of the state folder, it uses only the mirror's copies of models."""
        self.database = Database(address, wait_seconds)
        super().__init__(Path(state) / MIRROR_FOLDER, wait_seconds)
        self.database.mirror = self.folder
        self._common = self._part(COMMON)
        self.secret = SharedSecret(self._common)
        self.passes = Passes(self.parts[QUARANTINE_FILE], self.secret.read)
        self.servers = Servers(self.database)

    def turn(
        self, job: str, waiting: Callable[[], None] | None = None
    ) -> AbstractContextManager[bool]:
        return self.database.turn(job, waiting)

    @contextmanager
    def once(
        self, kind: FileKind, tokens: Collection[str], settled: Collection[str]
    ) -> Iterator[Collection[str]]:
        """A writer that loses its connection cannot know whether its commit was made."""
        with self._part(kind).writing() as connection:
            connection.execute(
                "DELETE FROM receipts WHERE token = ANY(string_to_array(?, ' '))",
                (" ".join(settled),),
            )
            fresh = connection.execute(
                f"INSERT INTO receipts SELECT unnest(string_to_array(?, ' ')), {NOW}"
                " ON CONFLICT DO NOTHING RETURNING token",
                (" ".join(tokens),),
            )
            yield {token for (token,) in fresh}

    def note_word(self, user: str, key: bytes, time: float) -> bool:
        with self.parts[MAIN_FILE].writing() as connection:
            noted = connection.execute(
                "INSERT INTO last_words VALUES (?, ?) ON CONFLICT (digest) DO UPDATE"
                " SET time = excluded.time WHERE excluded.time >= last_words.time",
                (sha256(key + user.encode()).digest(), time),
            )
            return bool(noted.rowcount)

    def expire_receipts(self) -> None:
        """And the times of users' words, which serve the outboxes too."""
        with self._common.writing() as connection:
            for table in ("receipts", "last_words"):
                query = f"DELETE FROM {table} WHERE time < {NOW} - ?"
                connection.execute(query, (KEPT_RECEIPT_SECONDS,))

    def _part(self, kind: FileKind) -> Part:
        return SharedPart(self.database, kind, one_writer=kind != HISTORY_FILE)

    def _model_files(self) -> ModelFiles:
        return SharedModelFiles(self.folder, self.parts[MAIN_FILE])

    def _verdict_table(self) -> VerdictTable:
        return SharedVerdicts(self._part(HISTORY_FILE))
