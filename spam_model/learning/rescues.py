"""Senders whom users want, though the checks find the same fault in each of their messages.

A mailing list breaks its authors' signatures. It is known by its List-Id together with the domain
that SPF or DKIM has passed for it, so a forger cannot borrow it. A namesake has the name of one of
the site's people, or a domain like the site's. One such message learned as wanted rescues them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from spam_model.findings import FAILURES, MAILING_LISTS, Fact, Findings, fails_authentication
from spam_model.learning.audiences import agreed_audience, audiences_of, is_shared
from spam_model.learning.destinations import as_mark
from spam_model.learning.persistent_map import PersistentMap
from spam_model.model.score import Reason, Score
from spam_model.store.rows import CorrectionSummary

_OPENING = "(rescues "
_LIKENESSES = frozenset({Fact.LOCAL_LOOKALIKE, Fact.PROTECTED_NAME})


class Rescue(NamedTuple):
    mark: str
    """How a correction names the sender."""
    excused: frozenset[Fact]
    reason: str
    meaning: str

    def applied(self, usual: Score, excused: Score) -> Score:
        """The score without the excused facts, with one reason for all that this changes."""
        reason = Reason(self.reason, excused.points - usual.points, self.meaning)
        return replace(
            excused, reasons=[*usual.reasons, reason], is_rescued=self.excused == FAILURES
        )


def possible_rescues(author: str, findings: Findings) -> Iterator[Rescue]:
    """Only of what has been held against the message, or any wanted newsletter could forge."""
    for fact, detail in findings:
        if fact in MAILING_LISTS and fails_authentication(findings):
            meaning = "this list is wanted, though it breaks signatures"
            yield Rescue(as_mark(f"{_OPENING}list {detail})"), FAILURES, "LIST_RESCUED", meaning)
        elif fact in _LIKENESSES and author and not fails_authentication(findings):
            meaning = "this sender is wanted, and only resembles one of us"
            yield Rescue(as_mark(f"{_OPENING}{author})"), _LIKENESSES, "NAMESAKE", meaning)


class Rescues:
    """It never changes."""

    def __init__(self, counts: PersistentMap[str, Counter[str]] | None = None) -> None:
        """By the mark, and by the user or the audience: how many corrections."""
        self.counts = counts or PersistentMap()

    def changed(
        self, removed: Iterable[CorrectionSummary], added: Iterable[CorrectionSummary]
    ) -> "Rescues":
        steps: dict[str, Counter[str]] = defaultdict(Counter)
        for step, corrections in ((-1, removed), (1, added)):
            for each in corrections:
                for mark in each.marks.split("\n") if _OPENING in each.marks else ():
                    if mark.startswith(_OPENING) and not each.spam:
                        steps[mark].update(dict.fromkeys((each.user, each.audience), step))
        counts = {mark: own + (self.counts.get(mark) or Counter()) for mark, own in steps.items()}
        return Rescues(self.counts.changed({mark: own or None for mark, own in counts.items()}))

    def among(self, users: Sequence[str | None], mark: str, quorum: int) -> list[str | None]:
        """Those for whom it is rescued. Users agree even if each has rescued another message."""
        if not (counts := self.counts.get(mark)):
            return []
        agreed = agreed_audience([each for each in counts if not is_shared(each)], quorum)
        return [
            user
            for user in users
            if any(audience in counts or audience == agreed for audience in audiences_of(user))
        ]
