"""Checks made before any slow work: of the `train` extra, and of where the results are to go.

Each raises PostsiftError. A slip on the command line must not cost a mailbox, so only a file of
the same kind is replaced.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from spam_model.errors import PostsiftError, missing_extra

# A model is a safetensors file: the length of its header in eight bytes, then that JSON.
_MODEL_START = re.compile(rb"(?s).{4}\0{4}\{")
_PAGE_START = re.compile(rb"(?i)\s*<(?:!doctype )?html")
SNIFFED_BYTES = 64


@contextmanager
def needs_extra(job: str, later: Iterable[str] = ()) -> Iterator[None]:
    """Wrap the imports that `job` needs. The libraries in `later` are only looked for."""
    try:
        for name in later:
            if not find_spec(name):
                raise ImportError(f"No module named {name!r}")
        yield
    except ImportError as error:
        raise missing_extra(job, "train", error) from error


def check_model_target(path: Path) -> None:
    _check(path, "a postsift model", _MODEL_START, ".model")


def check_report_target(path: Path) -> None:
    _check(path, "an HTML page", _PAGE_START, ".html")


def _check(path: Path, kind: str, start: re.Pattern[bytes], suffix: str) -> None:
    try:
        if path.exists() and not (path.is_file() and (path.suffix == suffix or _has(path, start))):
            raise PostsiftError(f"{path} exists and is not {kind}; name a new file")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise PostsiftError(
            f"{path}: cannot write there ({error.strerror}); name a file in a writable folder"
        ) from error


def _has(path: Path, start: re.Pattern[bytes]) -> bool:
    """An empty file passes too, as `mktemp` makes one."""
    with path.open("rb") as stream:
        head = stream.read(SNIFFED_BYTES)
    return not head or bool(start.match(head))
