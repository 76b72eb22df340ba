"""Turns a missing library of the `train` extra into one line that says how to install it."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from spam_model.errors import PostsiftError


@contextmanager
def needs_extra(job: str, later: Iterable[str] = ()) -> Iterator[None]:
    """Wrap the imports that `job` needs. The libraries in `later` are only looked for."""
    try:
        for name in later:
            if not find_spec(name):
                raise ImportError(f"No module named {name!r}")
        yield
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise PostsiftError(
            f"{job} needs the train extra ({cause}); install it with: {_install_command()}"
        ) from error


def _install_command() -> str:
    """For this environment: the pip on the PATH is often another's, and uv's have none."""
    python = shlex.quote(sys.executable)
    pip = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return f"{pip} 'postsift[train]'"
