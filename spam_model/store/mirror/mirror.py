"""The mirror: a store in SQLite files, of which only `follow` changes anything."""

from contextlib import suppress
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.store.database import StoreDamaged
from spam_model.store.folder import LOCK_WAIT_SECONDS, MIRROR_FOLDER, Store
from spam_model.store.mirror.following import FOLLOWERS
from spam_model.store.models import promoted_names
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.ownership import create_folder
from spam_model.store.part import Connection, Part
from spam_model.store.postgres.files import fetch_model, read_secret
from spam_model.store.secret import Secret
from spam_model.store.store_file import MAIN_FILE, FileKind, StoreFile

# It can be copied again, so it need not outlast a power cut. A first copy may not fit in memory.
_PRAGMAS = "PRAGMA synchronous = NORMAL; PRAGMA cache_spill = 10000"


class Mirror(Store):
    is_mirror = True

    def __init__(self, state: Path, wait_seconds: float = LOCK_WAIT_SECONDS) -> None:
        super().__init__(Path(state) / MIRROR_FOLDER, wait_seconds)

    @property
    def is_complete(self) -> bool:
        """Whether each part has been copied at some time."""
        return all(self.parts[each.kind].exists() for each in FOLLOWERS.values())

    def follow_all(self, shared: Store) -> None:
        for name in FOLLOWERS:
            self.follow(shared, name)

    def follow(self, shared: Store, name: str) -> None:
        """Raises PostsiftError, and then that part is as it was."""
        follower = FOLLOWERS[name]
        theirs, ours = shared.parts[follower.kind], self.parts[follower.kind]
        with theirs.reading() as source:
            stamp = follower.stamp(source)
            create_folder(self.folder.parent)
            if follower.kind is OUTGOING_FILE:
                self._fetch_secret(source)
            elif follower.kind is MAIN_FILE:
                self._fetch_model(source)
        with ours.reading() as target:
            is_current = follower.stamp(target) == stamp
        if not (is_current and ours.exists()):
            # In this order, since another process may be following too, from a later view.
            with ours.writing() as target, theirs.reading() as source:
                follower.follow(source, target)
                if follower.kind is MAIN_FILE:
                    self._fetch_model(source)
            if follower.kind is MAIN_FILE:
                self.model_files.keep_only(each.name for each in self.models.versions())

    def forget(self, name: str) -> None:
        """The cure for any damage. The next `follow` copies all of that part."""
        self.parts[FOLLOWERS[name].kind].erase()

    def drop_damaged_model(self) -> None:
        """The next `follow` fetches it again."""
        if current := self.models.current():
            try:
                self.models.load_current()
            except PostsiftError:
                self.model_files.drop([current.name])

    def _fetch_model(self, source: Connection) -> None:
        for name in promoted_names(source):
            if self.model_files.has(name) or fetch_model(source, name, self.model_files):
                return

    def _fetch_secret(self, source: Connection) -> None:
        ours, secret = Secret(self.folder), read_secret(source)
        with suppress(StoreDamaged):
            if secret == ours.read():
                return
        ours.replace(secret)

    def _part(self, kind: FileKind) -> Part:
        fix = "It is only a copy: if it is damaged, delete it."
        return StoreFile(
            self.folder, self._wait_seconds, kind._replace(last_resort=fix, pragmas=_PRAGMAS)
        )
