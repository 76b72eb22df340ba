"""The stored model versions: their figures, and going back to one."""

from functools import reduce
from operator import getitem
from typing import Any

from milter.config.settings import Settings
from milter.config.stores import site_store

UNKNOWN = "-"


def figures(info: dict[str, Any]) -> dict[str, str]:
    """Of a model's account of itself, for a table."""
    return {
        "arch": _figure("{:s}", info, "arch"),
        "ham": _figure("{:,d}", info, "counts", "ham"),
        "spam": _figure("{:,d}", info, "counts", "spam"),
        "auc_error": _figure("{:.3f}%", info, "validation", "auc_error"),
        "flagged": _share(info, "false_positives", "true_negatives"),
        "caught": _share(info, "true_positives", "false_negatives"),
    }


def _share(info: dict[str, Any], part: str, rest: str) -> str:
    try:
        counts = info["validation"]
        return f"{counts[part] / (counts[part] + counts[rest]):.2%}"
    except (KeyError, TypeError, ArithmeticError):
        return UNKNOWN


def _figure(form: str, value: Any, *keys: str) -> str:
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
