"""The senders that a user has chosen against or for, by junking or rescuing their mail.

Nothing is stored but the corrections, so a choice ends when they are forgotten or expire. Only a
user's own count. A junked message counts only against mail that is no better verified than it was,
so forgeries neither block the sender whom they imitate nor cancel that sender's rescue.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from spam_model.findings import Findings
from spam_model.learning.audiences import is_shared, own_names
from spam_model.learning.origins import Level, Origin, origin_of, unpack_origin
from spam_model.learning.persistent_map import PersistentMap
from spam_model.reading.mail import Mail
from spam_model.store.rows import CorrectionSummary

JUNKED_MESSAGES = 3
JUNKED_AUTHORS = 3
JUNKED_AUTHORS_DAYS = 30
"""Any discussion list lets a spam through now and then, and those must not add up."""
KEPT_ANSWERS = 2000
KEPT_CORRECTIONS = 5000
"""In those answers. They may have been read from a file, and then take memory of their own."""

_Corrections = PersistentMap[str, tuple[CorrectionSummary, ...]]


class Choice(NamedTuple):
    sender: str
    spam: bool
    corrections: list[CorrectionSummary]
    """Those that it rests on."""

    @property
    def detail(self) -> str:
        count, verb = len(self.corrections), "junked" if self.spam else "rescued"
        if count == 1:
            return f"a message from {self.sender} was {verb}"
        return f"{count} messages from {self.sender} were {verb}"


class Choices:
    """What it answers never changes."""

    def __init__(
        self, corrections: _Corrections | None = None, counts: PersistentMap[str, int] | None = None
    ) -> None:
        self.corrections = corrections or PersistentMap()
        """By the user with the sender. They are the snapshot's own, and no copies."""
        self.counts = counts or PersistentMap()
        """Of everyone's corrections, by the sender. Most senders have none."""
        self._answers: dict[tuple[str, str | None, Origin], Choice | None] = {}
        """A user may have corrected thousands of one sender's messages."""
        self._kept_corrections = 0

    def changed(
        self, removed: Iterable[CorrectionSummary], added: Iterable[CorrectionSummary]
    ) -> "Choices":
        lists: dict[str, list[CorrectionSummary]] = {}
        steps: Counter[str] = Counter()
        for step, corrections in ((-1, removed), (1, added)):
            for correction in corrections:
                for sender in senders_of(correction):
                    steps[sender] += step
                    if (key := _key(correction.user, sender)) not in lists:
                        lists[key] = list(self.corrections.get(key) or ())
                    if step > 0:
                        lists[key].append(correction)
                    else:
                        lists[key].remove(correction)
        if not lists:
            return self
        counts = {name: (self.counts.get(name) or 0) + step or None for name, step in steps.items()}
        changes = {key: tuple(same) or None for key, same in lists.items()}
        return Choices(self.corrections.changed(changes), self.counts.changed(counts))

    def of(
        self, mail: Mail, findings: Findings, users: Sequence[str | None]
    ) -> list[Choice | None]:
        """Each user's about this message. That of its writer comes before that of its list."""
        choices: list[Choice | None] = [None] * len(users)
        is_of_list = "list-id" in mail.headers or "list-post" in mail.headers
        if not (is_of_list or self.counts.get(mail.author)):
            return choices
        origin = origin_of(mail, findings)
        for sender in (origin.writer(mail.author), origin.mailing_list):
            if self.counts.get(sender):
                choices = [
                    choice or self.about(sender, user, origin)
                    for choice, user in zip(choices, users, strict=True)
                ]
        return choices

    def about(self, sender: str, user: str | None, mail: Origin) -> Choice | None:
        """The user's choice of one sender, as far as it holds for mail of this origin."""
        with suppress(KeyError):
            return self._answers[sender, user, mail]
        if len(self._answers) >= KEPT_ANSWERS or self._kept_corrections > KEPT_CORRECTIONS:
            self._answers.clear()
            self._kept_corrections = 0
        answer = self._answers[sender, user, mail] = self._decide(sender, user, mail)
        self._kept_corrections += len(answer.corrections) if answer else 0
        return answer

    def _decide(self, sender: str, user: str | None, mail: Origin) -> Choice | None:
        if not (own := self._made_by(user, sender)):
            return None
        level = mail.level_as(sender)
        counted = [each for each, origin in own if origin.level_as(sender) >= level]
        junked = [each for each in counted if each.spam]
        is_discussion = any(
            origin.is_discussion and origin.mailing_list == sender
            for origin in (mail, *(origin for _, origin in own))
        )
        if all(each.spam for each, _ in own):
            enough = _have_many_authors(junked) if is_discussion else _are_many(junked)
            return Choice(sender, True, junked) if enough else None
        is_sound = level is Level.VERIFIED and mail.level is not Level.FAILS
        if is_sound and counted and not junked and not is_discussion:
            return Choice(sender, False, counted)
        return None

    def _made_by(self, user: str | None, sender: str) -> list[tuple[CorrectionSummary, Origin]]:
        return [
            (each, origin)
            for name in own_names(user)
            for each in self.corrections.get(_key(name, sender)) or ()
            if (origin := unpack_origin(each.origin))
        ]


def senders_of(correction: CorrectionSummary) -> Iterator[str]:
    """Those that it is a user's word on."""
    if not is_shared(correction.user) and (origin := unpack_origin(correction.origin)):
        for sender in (origin.writer(correction.author), origin.mailing_list):
            if sender and sender.isprintable():  # or nobody could name it to undo the choice
                yield sender


def _key(user: str, sender: str) -> str:
    return f"{user}\n{sender}"


def _are_many(junked: Sequence[CorrectionSummary]) -> bool:
    # One message may have been junked under a login, and again under the whole address.
    return len({each.key for each in junked}) >= JUNKED_MESSAGES


def _have_many_authors(junked: Sequence[CorrectionSummary]) -> bool:
    recent: dict[str, float] = {}
    for each in sorted(junked, key=attrgetter("time")):
        origin = unpack_origin(each.origin)
        recent[origin.writer(each.author) if origin else ""] = each.time
        start = each.time - JUNKED_AUTHORS_DAYS * 24 * 3600
        recent = {writer: time for writer, time in recent.items() if writer and time >= start}
        if len(recent) >= JUNKED_AUTHORS:
            return True
    return False
