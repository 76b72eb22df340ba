"""The one error that is meant for the administrator."""

import shlex
import sys
from importlib.util import find_spec


class PostsiftError(Exception):
    """Bad input or a bad set-up. The text is one line that names the cause and the fix."""


def missing_extra(job: str, extra: str, error: ImportError) -> PostsiftError:
    """With the command for this environment: the pip on the PATH is often another's, or absent."""
    cause, python = str(error).strip().partition("\n")[0], shlex.quote(sys.executable)
    pip = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return PostsiftError(
        f"{job} needs the {extra} extra ({cause}); install it with: {pip} 'postsift[{extra}]'"
    )
