"""The stored model versions: their figures, and going back to one."""

from functools import reduce
from operator import getitem
from typing import Any

from milter.config.settings import Settings
from milter.config.stores import site_store

UNKNOWN = "-"


def figure(form: str, value: Any, *keys: str) -> str:
    """The value under these keys. In a damaged store it may be missing, or of any type."""
    try:
        return form.format(reduce(getitem, keys, value))
    except (KeyError, TypeError, ValueError, OverflowError):
        return UNKNOWN


def roll_back(settings: Settings, version: str | None) -> str:
    """To `version`, else to the one before the current one. Returns what is now in use."""
    from milter.checks import site_config  # `postsift models` has no use for these two
    from spam_model.learning.learner import Learner

    store = site_store(settings)
    store.models.rollback(version)
    config = site_config(settings)._replace(quorum=None)
    Learner(store, store.models.load_current(), config).catch_up()
    current = store.models.current()
    return f"model {current.name}" if current else "the starter model"
