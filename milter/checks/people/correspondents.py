"""Whom each user has written to, and what that says of a message that comes in."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache

from milter.checks.people.hashes import CACHED_OWNERS, NOBODY, Hashes, Topic
from milter.checks.people.mark_table import MarkTable
from milter.checks.people.sent_mail import Purpose, SentMail
from milter.checks.people.threads import answered_ids, own_id, quoted_ids
from milter.pipeline.checking import People
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict
from spam_model.addressing.addresses import all_addresses, mailbox_name
from spam_model.features.programs import carries_program
from spam_model.findings import Fact, Finding, Findings, fails_authentication, is_verified
from spam_model.reading.mail import Mail
from spam_model.store.outgoing.marks import NewMark, day_of

REPLY_DAYS = 30

_FACTS = (Fact.REPLY_TO_US, Fact.CORRESPONDENT, Fact.KNOWN_TO_COLLEAGUE, Fact.BOUNCE_NOT_OURS)
_POSTING_ADDRESS = re.compile(r"<\s*+mailto:([^<>?\s]++)")  # RFC 2369, 3.4
_LIST_ADDRESS = re.compile(
    r"[^@]*(?:-l|-list|-users|-devel|-discuss)@"
    r"|.*@(?:(?:lists?|listserv|mailman)\.[^.]++\.|(?:.*\.)?(?:googlegroups\.com|groups\.io)\Z)"
)
_REWRITTEN_SENDER = re.compile(r"srs[01][=+-]", re.I)
_user_name = lru_cache(CACHED_OWNERS)(mailbox_name)


def first_days(days: int | None) -> tuple[int, int]:
    """The oldest day that is kept of correspondents, and of all else. With no `days`, none is."""
    today = day_of(time.time())
    return (today - days, today - min(days, REPLY_DAYS)) if days else (today + 2, today + 2)


class Correspondents(People):
    def __init__(
        self, secret: bytes, table: MarkTable, days: int, sees_all_outgoing: bool = False
    ) -> None:
        self._hashes = Hashes(secret)
        self._table = table
        self._days = days
        self._sees_all_outgoing = sees_all_outgoing

    def remember(self, sent: SentMail, is_trusted: bool) -> None:
        for mark in self.marks_of(sent, time.time(), is_trusted):
            self._table.add(mark)

    def marks_of(self, sent: SentMail, when: float, is_trusted: bool = True) -> Iterator[NewMark]:
        """Of mail that is not trusted, or is no person's own, only the id is kept, for bounces."""
        topic, owner = self._hashes.topic, self._hashes.owner
        first_day = first_days(self._days)[1]
        owners = {name: owner(name).whole for name in sent.answered_at}
        writers = b"".join(owners.values())
        has_thread = sent.id and day_of(when) >= first_day
        if has_thread:
            yield NewMark(topic(Topic.SENT_ID, sent.id) + NOBODY, when, True, writers)
        if not is_trusted or sent.purpose not in (Purpose.WRITTEN, Purpose.FORWARDED):
            return
        people = [each for each in sent.recipients if not self._is_list(each, first_day)]
        is_post = sent.names_list or len(people) < len(sent.recipients)
        for address in people:
            if has_thread and not is_post:
                thread = topic(Topic.THREAD, sent.id, address)
                yield from (NewMark(thread + own, when, True, writers) for own in owners.values())
            if sent.purpose is Purpose.WRITTEN:
                known = topic(Topic.ADDRESS, address)
                yield from (NewMark(known + owners[w], when, False, writers) for w in sent.writers)

    def note_incoming(self, mail: Mail, verdict: Verdict) -> None:
        """A list's posts show its address, and which of our own ids it has spread."""
        if not (address := _posting_address(mail)):
            return
        topic, first_day = self._hashes.topic, first_days(self._days)[1]
        ours = (i for i in {own_id(mail), *answered_ids(mail)} if self._was_sent(i, first_day))
        topics = [topic(Topic.PUBLIC_ID, each) for each in ours]
        if not verdict.is_spam:
            topics.append(topic(Topic.LIST_ADDRESS, address))
        for each in topics:
            self._table.add(NewMark(each + NOBODY, time.time(), True, b""))

    def findings(self, mail: Mail, envelope: Envelope, found: Findings) -> Sequence[Findings]:
        """At delivery, what was `found` for an alias holds for each mailbox behind it."""
        if envelope.outgoing:
            return [()]
        first_day, first_reply_day = first_days(self._days)
        common = {fact for fact, _ in found if fact in _FACTS}
        if self._sees_all_outgoing and self._is_backscatter(mail, envelope, first_reply_day):
            common.add(Fact.BOUNCE_NOT_OURS)
        threads, address = self._topics(mail, found, first_day, first_reply_day)
        by_user = []
        for user in envelope.users:
            facts = set(common)
            if user and any(self._is_for(user, each, first_reply_day) for each in threads):
                facts.add(Fact.REPLY_TO_US)
            if user and address and (fact := self._acquaintance(user, address, first_day)):
                facts.add(fact)
            if Fact.CORRESPONDENT in facts:
                facts.discard(Fact.KNOWN_TO_COLLEAGUE)
            by_user.append(tuple(map(Finding, sorted(facts))))
        return by_user

    def acquaintance(self, user: str, address: str) -> Fact | None:
        """What verified mail from `address` would be to this user."""
        first_day, first_reply_day = first_days(self._days)
        if self._is_list(name := mailbox_name(address), first_reply_day):
            return None
        return self._acquaintance(user, self._hashes.topic(Topic.ADDRESS, name), first_day)

    def _topics(
        self, mail: Mail, found: Findings, first_day: int, first_reply_day: int
    ) -> tuple[list[bytes], bytes]:
        """The threads that it continues, and its author's address, if anyone has marks of them."""
        topic, has = self._hashes.topic, self._table.has
        author, posting = mailbox_name(mail.author), _posting_address(mail)
        address = topic(Topic.ADDRESS, author) if is_verified(found) else b""
        if address and not has(address, first_day):
            address = b""
        threads = [
            thread
            for each in (() if posting else answered_ids(mail))
            if has(thread := topic(Topic.THREAD, each, author), first_reply_day)
            and not has(topic(Topic.PUBLIC_ID, each), first_reply_day)
        ]
        if not (threads or address) or not _has_one_author(mail) or carries_program(mail):
            return [], b""
        is_list = author == posting or self._is_list(author, first_reply_day)
        return ([], b"") if is_list or fails_authentication(found) else (threads, address)

    def _acquaintance(self, user: str, address: bytes, first_day: int) -> Fact | None:
        if self._is_for(user, address, first_day):
            return Fact.CORRESPONDENT
        domain = self._hashes.owner(_user_name(user)).domain
        is_known = domain != self._hashes.no_domain and self._table.has(address + domain, first_day)
        return Fact.KNOWN_TO_COLLEAGUE if is_known else None

    def _is_for(self, user: str, topic: bytes, first_day: int) -> bool:
        """A name with no domain, on either side, is that name in any domain."""
        domain, local = self._hashes.owner(_user_name(user))
        has, no_domain = self._table.has, self._hashes.no_domain
        if domain == no_domain:
            return has(topic, first_day, end=local)
        return has(topic + domain + local, first_day) or has(topic + no_domain + local, first_day)

    def _is_list(self, address: str, first_day: int) -> bool:
        seen = self._hashes.topic(Topic.LIST_ADDRESS, address)
        return bool(_LIST_ADDRESS.match(address)) or self._table.has(seen, first_day)

    def _was_sent(self, message_id: str, first_day: int) -> bool:
        return self._table.has(self._hashes.topic(Topic.SENT_ID, message_id), first_day)

    def _is_backscatter(self, mail: Mail, envelope: Envelope, first_day: int) -> bool:
        """One that quotes no id is unknown. So is one for mail that an alias has forwarded."""
        if envelope.findings is not None or any(map(_REWRITTEN_SENDER.match, envelope.recipients)):
            return False
        is_report = "delivery-status" in mail.header_start("content-type")
        if not (is_report or (envelope.knows_sender and not envelope.sender)):
            return False
        ids = quoted_ids(mail) | answered_ids(mail)
        return bool(ids) and not any(self._was_sent(each, first_day) for each in ids)


def _posting_address(mail: Mail) -> str:
    found = _POSTING_ADDRESS.search(mail.header_start("list-post"))
    return mailbox_name(found[1]) if found else ""


def _has_one_author(mail: Mail) -> bool:
    """Or else the recipient may be shown another than the one whom we know."""
    fields = mail.headers.get("from", ())
    return len(fields) == 1 and len(all_addresses(fields[0])) == 1
