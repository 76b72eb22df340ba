"""Turns a missing library of the `train` extra into one line that says how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from spam_model.errors import PostsiftError


@contextmanager
def needs_extra(job: str) -> Iterator[None]:
    """Wrap the imports that `job` needs."""
    try:
        yield
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise PostsiftError(
            f"{job} needs the train extra ({cause}); install it with: pip install 'postsift[train]'"
        ) from error
