"""Whom each user has written to, and what that says of a message that comes in."""

import re
import time
from collections.abc import Iterator, Sequence

from milter.checks.people.hashes import NOBODY, Hashes, Topic
from milter.checks.people.mailing_lists import MailingLists, is_post
from milter.checks.people.mark_table import MarkTable
from milter.checks.people.sent_mail import Purpose, SentMail
from milter.checks.people.threads import answered_ids, quoted_ids
from milter.pipeline.checking import People
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict
from spam_model.addressing.addresses import all_addresses, mailbox_name
from spam_model.features.programs import carries_program
from spam_model.findings import Fact, Finding, Findings, fails_authentication, is_verified
from spam_model.learning.origins import posting_addresses
from spam_model.reading.mail import Mail
from spam_model.store.outgoing.marks import NewMark, day_of

REPLY_DAYS = 30

_FACTS = (Fact.REPLY_TO_US, Fact.CORRESPONDENT, Fact.KNOWN_TO_COLLEAGUE, Fact.BOUNCE_NOT_OURS)
_REWRITTEN_SENDER = re.compile(r"srs[01][=+-]", re.I)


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
        self._lists = MailingLists(self._hashes, table)
        self._days = days
        self._sees_all_outgoing = sees_all_outgoing

    def remember(self, sent: SentMail, is_trusted: bool) -> None:
        for mark in self.marks_of(sent, time.time(), is_trusted):
            self._table.add(mark)

    def marks_of(self, sent: SentMail, when: float, is_trusted: bool = True) -> Iterator[NewMark]:
        """Of mail that is not trusted, or is no person's own, only the id is kept, for bounces."""
        hashes, first_day = self._hashes, first_days(self._days)[1]
        owners = {name: hashes.owner(name).whole for name in sent.answered_at}
        writers = b"".join([owners[name] for name in sent.writers])
        has_thread = bool(sent.id) and day_of(when) >= first_day
        if has_thread:
            yield NewMark(hashes.topic(Topic.SENT_ID, sent.id) + NOBODY, when, True, writers)
        if not is_trusted or sent.purpose not in (Purpose.WRITTEN, Purpose.FORWARDED):
            return
        people = [each for each in sent.recipients if not self._lists.is_list(each, first_day)]
        is_private = len(people) == len(sent.recipients) and not (
            sent.names_list
            or any(self._lists.may_be_list(each, owners.values(), first_day) for each in people)
        )
        for address in people:
            if has_thread and is_private:
                thread = hashes.thread(sent.id, address)
                for own in owners.values():
                    yield NewMark(thread + own, when, True, writers + own * (own not in writers))
            if sent.purpose is Purpose.WRITTEN:
                known = hashes.topic(Topic.ADDRESS, address)
                yield from (NewMark(known + owners[w], when, False, writers) for w in sent.writers)

    def note_incoming(self, mail: Mail, envelope: Envelope, verdict: Verdict) -> None:
        self._lists.note(mail, envelope, verdict, first_days(self._days)[1])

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
        if self._lists.is_list(name := mailbox_name(address), first_reply_day):
            return None
        return self._acquaintance(user, self._hashes.topic(Topic.ADDRESS, name), first_day)

    def _topics(
        self, mail: Mail, found: Findings, first_day: int, first_reply_day: int
    ) -> tuple[list[bytes], bytes]:
        """The threads that it continues, and its author's address, if anyone has marks of them."""
        hashes, has, author = self._hashes, self._table.has, mailbox_name(mail.author)
        address = hashes.topic(Topic.ADDRESS, author) if is_verified(found) else b""
        if address and not has(address, first_day):
            address = b""
        threads = [
            thread
            for each in (() if is_post(mail) else answered_ids(mail))
            if has(thread := hashes.thread(each, author), first_reply_day)
            and not self._lists.has_spread(each, first_reply_day)
        ]
        if not (threads or address) or not _has_one_author(mail) or carries_program(mail):
            return [], b""
        # A list that puts its own address in From speaks for all who post to it.
        is_list = author in posting_addresses(mail) or self._lists.is_list(author, first_reply_day)
        return ([], b"") if is_list or fails_authentication(found) else (threads, address)

    def _acquaintance(self, user: str, address: bytes, first_day: int) -> Fact | None:
        if self._is_for(user, address, first_day):
            return Fact.CORRESPONDENT
        domain = self._hashes.owner(user).domain
        is_known = domain != self._hashes.no_domain and self._table.has(address + domain, first_day)
        return Fact.KNOWN_TO_COLLEAGUE if is_known else None

    def _is_for(self, user: str, topic: bytes, first_day: int) -> bool:
        """A name with no domain, on either side, is that name in any domain."""
        domain, local = self._hashes.owner(user)
        has, no_domain = self._table.has, self._hashes.no_domain
        if domain == no_domain:
            return has(topic, first_day, end=local)
        return has(topic + domain + local, first_day) or has(topic + no_domain + local, first_day)

    def _is_backscatter(self, mail: Mail, envelope: Envelope, first_day: int) -> bool:
        """One that quotes no id is unknown. So is one for mail that an alias has forwarded."""
        if envelope.findings is not None or any(map(_REWRITTEN_SENDER.match, envelope.recipients)):
            return False
        is_report = "delivery-status" in mail.header_start("content-type")
        if not (is_report or (envelope.knows_sender and not envelope.sender)):
            return False
        ids = quoted_ids(mail) | answered_ids(mail)
        topics = (self._hashes.topic(Topic.SENT_ID, each) for each in ids)
        return bool(ids) and not any(self._table.has(each, first_day) for each in topics)


def _has_one_author(mail: Mail) -> bool:
    """Or else the recipient may be shown another than the one whom we know."""
    fields = mail.headers.get("from", ())
    return len(fields) == 1 and len(all_addresses(fields[0])) == 1
