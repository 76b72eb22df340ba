"""The files of the model versions, in a folder."""

from collections.abc import Iterable
from pathlib import Path

from spam_model.atomic import write_atomically
from spam_model.errors import PostsiftError
from spam_model.store.database import guarded
from spam_model.store.ownership import as_owner, create_folder

PATTERN = "model-*.model"


def name_of(file_name: str) -> str:
    return file_name.removeprefix("model-").removesuffix(".model")


class ModelFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        if not (isinstance(name, str) and name.isalnum()):
            raise PostsiftError(f"the store in {self._folder} is damaged: use `postsift restore`")
        return self._folder / PATTERN.replace("*", name)

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def save(self, name: str, content: bytes, written: float | None = None) -> None:
        """A model's age is that of its file, so a copy is given the time when it was `written`."""
        with guarded(self.path(name), ""):
            create_folder(self._folder)
            write_atomically(self.path(name), content, 0o600, written)

    def keep_only(self, names: Iterable[str]) -> None:
        with as_owner(self._folder):
            for path in set(self._folder.glob(PATTERN)).difference(map(self.path, names)):
                path.unlink(missing_ok=True)

    def drop(self, names: Iterable[str]) -> None:
        with as_owner(self._folder):
            for name in names:
                self.path(name).unlink(missing_ok=True)
