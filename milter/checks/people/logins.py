"""Logins that send too much, and logins whose mail has turned to spam."""

import logging
import time
from collections import deque
from collections.abc import Sequence

from milter.checks.local_domains import LocalDomains
from milter.checks.people.hourly_counts import HourlyCounts
from milter.checks.people.sent_mail import Purpose, SentMail
from milter.config.settings import Settings
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import NEVER_REJECTED
from milter.pipeline.verdict import Verdict
from spam_model.addressing.addresses import local_part
from spam_model.addressing.domains import address_host
from spam_model.features.known_names import names
from spam_model.store.outgoing.logins import Kind, Logins, Notice, Position, Submission, Tally

MIN_SPAM_MESSAGES, MIN_SPAM_RECIPIENTS, MIN_SPAM_SHARE = 5, 50, 1 / 3
"""A login is named when an hour has one of the first two, and that share of all that it sent."""
FEW_RECIPIENTS = 5
"""A forwarding rule, or a user whose own mail looks like spam, writes to no more than these."""
MAX_UNWRITTEN_SUBMISSIONS = 100_000
_REPORTING_NAMES = names("spam junk phish phishing report reportphishing").union(NEVER_REJECTED)

log = logging.getLogger(__name__)


class LoginWatch:
    """One thread may use the store while another counts."""

    def __init__(self) -> None:
        self._counts = HourlyCounts()
        self._settings: Settings | None = None
        self._position: Position | None = None
        self._unwritten: deque[Submission] = deque()
        self._unsaid: dict[tuple[str, str], Notice] = {}
        self._forwarded_to: dict[str, set[str]] = {}
        self._hour = 0.0
        self._notices: dict[tuple[str, str], Notice] = {}
        """By login and kind."""

    def adopt(self, settings: Settings) -> None:
        """Only logins with a limit are counted here. For a new one, `catch_up` asks the store."""
        self._settings, self._position = settings, None

    def may_send(self, envelope: Envelope, settings: Settings) -> bool:
        login = envelope.login.strip().lower()
        if not (limit := settings.limit_of(login)) or not _is_counted(envelope):
            return True
        enforced = limit if envelope.may_reject else None
        if self._counts.take(login, len(envelope.recipients), enforced):
            return True
        self._say(Notice(login, Kind.BLOCKED, time.time(), f"{limit} recipients an hour"))
        return False

    def note(self, sent: SentMail, envelope: Envelope, verdict: Verdict, own: LocalDomains) -> bool:
        """Whether the message may make correspondents."""
        if not _is_counted(envelope):
            return True
        login, recipients, spam = envelope.login.strip().lower(), len(envelope.recipients), 0
        is_spam = verdict.score is not None and verdict.score >= verdict.tag_at
        if is_spam and not self._is_anothers_spam(login, sent):
            # One warning to all the staff must not name its sender.
            is_warning = sent.purpose is Purpose.FORWARDED and _is_internal(sent, own)
            spam = 1 if is_warning else recipients
        if len(self._unwritten) < MAX_UNWRITTEN_SUBMISSIONS:
            self._unwritten.append(Submission(login, time.time(), recipients, spam))
        notice = self._notices.get((login, Kind.SPAM))
        return not (spam > FEW_RECIPIENTS or (spam and notice and notice.is_in_force))

    def notices(self) -> list[Notice]:
        return [notice for notice in self._notices.values() if notice.is_in_force]

    def write(self, store: Logins) -> None:
        if batch := list(self._unwritten.copy()):
            notices = add_submissions(store, batch)
            for _ in batch:
                self._unwritten.popleft()
            for notice in notices:
                self._say(notice)
        if unsaid := self._unsaid.copy():
            announce(store, list(unsaid.values()))
            for key in unsaid:
                del self._unsaid[key]

    def catch_up(self, store: Logins) -> None:
        """The counts include what other servers have let through."""
        position, counts, in_force = store.changes(self._position)
        notices = {(each.login, each.kind): each for each in in_force}
        for key, notice in notices.items():
            if notice.kind == Kind.CLEARED and notice != self._notices.get(key):
                self._counts.clear(notice.login, notice.time)
        for login, period, recipients in counts:
            if self._settings and self._settings.limit_of(login):
                cleared = notices.get((login, Kind.CLEARED))
                self._counts.restore(login, period, recipients, cleared.time if cleared else 0)
        self._notices, self._position = notices, position

    def _is_anothers_spam(self, login: str, sent: SentMail) -> bool:
        """A report of it, or a forward."""
        if all(local_part(each) in _REPORTING_NAMES for each in sent.recipients):
            return True
        if sent.purpose not in (Purpose.FORWARDED, Purpose.PASSED_ON):
            return False
        if (hour := time.time() // 3600) != self._hour:
            self._hour, self._forwarded_to = hour, {}
        recipients = self._forwarded_to.get(login, set()) | sent.recipients
        if are_few := len(recipients) <= FEW_RECIPIENTS:
            self._forwarded_to[login] = recipients
        return are_few

    def _say(self, notice: Notice) -> None:
        self._unsaid[notice.login, notice.kind] = notice


def add_submissions(store: Logins, batch: Sequence[Submission]) -> list[Notice]:
    """Returns a notice for each login whose mail has turned to spam."""
    return [
        Notice(login, Kind.SPAM, batch[-1].time, f"{spam} of {messages} messages within an hour")
        for login, messages, _, spam, _ in filter(_has_turned_to_spam, store.add(batch))
    ]


def announce(store: Logins, notices: Sequence[Notice]) -> None:
    for notice in store.notify(notices):
        log.warning("%s", advice(notice))


def advice(notice: Notice) -> str:
    login, clock = repr(notice.login), time.strftime("%H:%M", time.localtime(notice.time))
    if notice.kind == Kind.SPAM:
        return (
            f"the login {login} sends spam: {notice.detail}, last at {clock}. If its password was "
            "stolen, change that. Then run `postsift outgoing clear` with the login."
        )
    return (
        f"the login {login} was deferred at {clock}, at its limit of {notice.detail}. If its mail "
        "is genuine, run `postsift outgoing clear` with the login, or give it a limit of its own."
    )


def _is_counted(envelope: Envelope) -> bool:
    """A user who is blocked must still be able to tell the postmaster."""
    if not envelope.login:
        return False
    if any(local_part(each) not in NEVER_REJECTED for each in envelope.recipients):
        return True
    domains = ("", address_host(envelope.login) or address_host(envelope.sender))
    return any(address_host(each) not in domains for each in envelope.recipients)


def _is_internal(sent: SentMail, own: LocalDomains) -> bool:
    others = {*map(address_host, sent.recipients)}.difference(map(address_host, sent.writers))
    return all(host in own for host in others)


def _has_turned_to_spam(tally: Tally) -> bool:
    return any(
        spam >= max(least, MIN_SPAM_SHARE * total)
        for spam, total, least in (
            (tally.spam_messages, tally.messages, MIN_SPAM_MESSAGES),
            (tally.spam_recipients, tally.recipients, MIN_SPAM_RECIPIENTS),
        )
    )
