"""The mailing lists that users want, though they break their authors' signatures.

A list is known by its List-Id together with the domain that SPF or DKIM has passed for it, so a
forger cannot borrow it. Any post that is learned as wanted rescues it, for that audience.
"""

from collections import Counter
from collections.abc import Iterable

from spam_model.findings import FAILURES, Fact, Findings
from spam_model.learning.audiences import audiences_of
from spam_model.learning.persistent_map import PersistentMap
from spam_model.store.rows import CorrectionSummary

_OPENING = "(list "


def list_mark(findings: Findings) -> str:
    """How a correction names the list that its message came through, or ""."""
    return next((f"{_OPENING}{name})" for fact, name in findings if fact is Fact.LIST_VERIFIED), "")


def excused(findings: Findings) -> Findings:
    """Without what a list does to every post."""
    return tuple(finding for finding in findings if finding.fact not in FAILURES)


class RescuedLists:
    """It never changes."""

    def __init__(self, counts: PersistentMap[tuple[str, str], int] | None = None) -> None:
        """By the list's mark and the audience: how many corrections."""
        self._counts = counts or PersistentMap()

    def changed(
        self, removed: Iterable[CorrectionSummary], added: Iterable[CorrectionSummary]
    ) -> "RescuedLists":
        steps = Counter(_rescues(added))
        steps.subtract(_rescues(removed))
        counts = {key: (self._counts.get(key) or 0) + step or None for key, step in steps.items()}
        return RescuedLists(self._counts.changed(counts))

    def is_rescued(self, mark: str, user: str | None) -> bool:
        return any(self._counts.get((mark, audience)) for audience in audiences_of(user))


def _rescues(corrections: Iterable[CorrectionSummary]) -> Iterable[tuple[str, str]]:
    for each in corrections:
        if not each.spam and _OPENING in each.marks:
            for mark in each.marks.split("\n"):
                if mark.startswith(_OPENING):
                    yield from {(mark, each.user), (mark, each.audience)}
