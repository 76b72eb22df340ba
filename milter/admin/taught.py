"""What users have taught: their corrections, and the choices of sender that follow from them."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from milter.config.settings import Settings
from milter.config.stores import site_store
from spam_model.errors import PostsiftError
from spam_model.learning.audiences import EVERYONE, own_names, user_name
from spam_model.learning.choices import Choice, Choices, senders_of
from spam_model.learning.origins import Level, origin_from, read_headers
from spam_model.reading.marks import unmarked
from spam_model.store.corrections import Corrections
from spam_model.store.folder import Store
from spam_model.store.rows import ADMINISTRATOR, CorrectionSummary

if TYPE_CHECKING:
    from spam_model.learning.learner import Learner

ALL_MAIL = "*"
DAEMON_SECONDS = 2.0
_REACH = {Level.VERIFIED: "all", Level.UNKNOWN: "unverified", Level.FAILS: "failing"}


class Lesson(NamedTuple):
    time: float
    user: str | None
    """None is the administrator, and "@" and a domain is that domain's."""
    label: str
    author: str
    subject: str
    acts_on: str
    """Whose mail: ALL_MAIL, "@" and a domain, or the user alone."""


class UsersChoice(NamedTuple):
    user: str
    choice: Choice
    mail: str
    """Which of the sender's it holds for: "all", "verified", "unverified" or "failing"."""


def list_corrections(
    settings: Settings, user: str | None, since: float, spam: bool | None, limit: int
) -> Iterator[Lesson]:
    """The newest `limit`, oldest first."""
    corrections = _up_to_date(settings).corrections
    found = corrections.newest(limit, users=_names(user), since=since, spam=spam)[::-1]
    return lessons_of(corrections, found)


def lessons_of(corrections: Corrections, found: Sequence[CorrectionSummary]) -> Iterator[Lesson]:
    messages = corrections.raw_messages([each.id for each in found])
    for each, raw in zip(found, messages, strict=True):
        subject = unmarked(read_headers(raw), each.subject_tag).subject
        label = "spam" if each.spam else "ham"
        yield Lesson(
            each.time, shown(each.user) or None, label, each.author, subject, acts_on(each)
        )


def list_choices(settings: Settings, user: str | None = None) -> list[UsersChoice]:
    """Those that hold for this user's mail, or every user's. By user, and then by sender."""
    corrections = _up_to_date(settings).corrections.newest(users=_names(user))
    index = Choices().changed((), corrections)
    asked = user and user_name(user)
    pairs = {(asked or each.user, sender) for each in corrections for sender in senders_of(each)}
    found = (_choice(index, name, sender) for name, sender in sorted(pairs))
    return [each for each in found if each]


def undo_choice(settings: Settings, user: str, sender: str) -> int:
    """Forget the corrections that a choice rests on. Returns how many."""
    for each in list_choices(settings, user):
        if each.choice.sender.lower() == sender.strip().lower():
            ids = [correction.id for correction in each.choice.corrections]
            return _learner(settings).forget_chosen(ids)
    raise PostsiftError(
        f"{user_name(user)} has no choice about {sender[:400]!r}. "
        "Give the sender as `postsift choices list` prints it."
    )


def _choice(index: Choices, user: str, sender: str) -> UsersChoice | None:
    """Ask as mail of each level would. The lowest that is answered shows all that it rests on."""
    found = {level: index.about(sender, user, origin_from(sender, level)) for level in Level}
    choices = {level: choice for level, choice in found.items() if choice}
    if not choices:
        return None
    choice = choices[min(choices)]
    return UsersChoice(user, choice, _REACH[max(choices)] if choice.spam else "verified")


def _names(user: str | None) -> tuple[str, ...] | None:
    return None if user is None else own_names(user_name(user))


def acts_on(correction: CorrectionSummary) -> str:
    is_for_all = correction.audience in (ADMINISTRATOR, EVERYONE)
    return ALL_MAIL if is_for_all else shown(correction.audience)


def teacher_in_words(user: str | None) -> str:
    if not user:
        return "the administrator"
    return f"the administrator of {user[1:]}" if user.startswith("@") else user


def shown(audience: str) -> str:
    """A domain as it is written in a scope."""
    return audience.replace(EVERYONE, "@", 1) if audience.startswith(EVERYONE) else audience


def _up_to_date(settings: Settings) -> Store:
    """It is written to only if an upgrade, or a daemon that was stopped, has left work undone."""
    store = site_store(settings)
    if not store.corrections.quorum():
        _learner(settings).catch_up(expire=False)
    # A running daemon is given its turn, since it may have another config than this command.
    give_up = time.monotonic() + DAEMON_SECONDS
    while store.corrections.backlog_span():
        if time.monotonic() > give_up:
            _learner(settings).take_backlog()
            break
        time.sleep(0.1)
    return store


def _learner(settings: Settings) -> "Learner":
    from milter.admin.kept_mail import site_learner  # slow to import, and a list seldom needs it

    return site_learner(settings)
