"""The store that a state folder holds."""

from pathlib import Path

from spam_model.store.corrections import Corrections
from spam_model.store.database import LOCK_WAIT_SECONDS
from spam_model.store.models import ModelVersions


class Store:
    def __init__(self, folder: Path, wait_seconds: float = LOCK_WAIT_SECONDS) -> None:
        """It waits so long for another process's lock, and then raises StoreLocked."""
        self.models = ModelVersions(Path(folder), wait_seconds)
        self.corrections = Corrections(Path(folder), wait_seconds)

    def check_writable(self) -> None:
        """Raises PostsiftError now, for a caller that would write only after long work."""
        with self.corrections.ledger(write=True):
            pass
