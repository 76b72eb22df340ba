"""The settings, for commands that must go on when the config is faulty or closed to them."""

from pathlib import Path

from milter.cli.output import printable, warn
from milter.config.loader import load_settings
from milter.config.settings import Settings
from spam_model.errors import PostsiftError


def settings_despite_faults(
    state: Path | None, config: Path | None, *, may_guess: bool = True
) -> Settings:
    """For the commands that are needed when something is wrong: a faulty config only warns.

    If it leaves the state folder in doubt, a command that changes the folder must not guess.
    """
    from milter.config.salvage import salvage_settings  # here, to keep `check` quick

    settings, fault, is_sure = salvage_settings(config, state)
    if not fault:
        return settings
    folder = settings.state_folder
    if not (is_sure or (may_guess and folder.exists())):
        raise PostsiftError(
            f"{printable(fault)}\nThat leaves the state folder in doubt: name it with --state."
        )
    warn(fault)
    if settings.database:
        warn(f"going on with {settings.database}.")
        return settings
    doubt = "" if is_sure else " That is a guess: name the right one with --state."
    warn(f"going on with the state folder {folder}.{doubt}")
    return settings


def settings_if_readable(config: Path | None) -> Settings:
    """A file that was not asked for cannot stop the command: only root may be able to read it."""
    try:
        return load_settings(config)
    except PostsiftError as error:
        if config:
            raise
        warn(f"going on without the config: {error}")
        return Settings()
