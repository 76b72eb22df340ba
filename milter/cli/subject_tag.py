"""The subject tag, for commands that need nothing else from the config."""

from pathlib import Path

from milter.cli import options
from milter.config import load_settings
from spam_model.errors import PostsiftError


def configured_tag(config: Path | None) -> str | None:
    """A file that was not asked for cannot stop the command: only root may be able to read it."""
    try:
        return load_settings(config).subject_tag
    except PostsiftError as error:
        if config:
            raise
        options.warn(f"going on without subject_tag: {error}")
        return None
