"""Which addresses and ids are public, because a mailing list has spread them.

Anyone can write a list's headers, and calling a supplier a list costs that supplier its pass. So
what a post shows holds for the whole site only if the list's own domain vouches for it.
"""

import re
import time
from collections.abc import Iterable

from milter.checks.people.hashes import NOBODY, Hashes, Topic
from milter.checks.people.mark_table import MarkTable
from milter.checks.people.threads import answered_ids, own_id
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict
from spam_model.addressing.addresses import mailbox_name
from spam_model.addressing.domains import address_host, site
from spam_model.findings import AUTHENTICATION, Fact, Findings
from spam_model.learning.destinations import owner
from spam_model.learning.origins import list_voucher, posting_addresses
from spam_model.reading.mail import Mail
from spam_model.store.outgoing.marks import NewMark

_USUAL_ADDRESS = re.compile(
    r"[^@]*(?:-l|-list|-users|-devel|-discuss)@"
    r"|.*@(?:(?:lists?|listserv|mailman)\.[^.]++\.|(?:.*\.)?(?:googlegroups\.com|groups\.io)\Z)"
)


class MailingLists:
    """Each `first_day` is the oldest whose marks count."""

    def __init__(self, hashes: Hashes, table: MarkTable) -> None:
        self._hashes = hashes
        self._table = table

    def note(self, mail: Mail, envelope: Envelope, verdict: Verdict, first_day: int) -> None:
        if not (is_post(mail) or "list-id" in mail.headers):
            return
        topic, has = self._hashes.topic, self._table.has
        # A help desk's answer may have a List-Id too, so there only our own post's return counts.
        for each in {own_id(mail), *(answered_ids(mail) if is_post(mail) else ())}:
            if has(topic(Topic.SENT_ID, each), first_day):
                self._add(topic(Topic.PUBLIC_ID, each), NOBODY)
        if verdict.is_spam or not (addresses := posting_addresses(mail)):
            return
        address = mailbox_name(addresses[0])
        seen, voucher = topic(Topic.LIST_ADDRESS, address), list_voucher(verdict.findings)
        if voucher and site(voucher).domain == site(address_host(address)).domain:
            self._add(seen, NOBODY)
        elif _may_come_from(address, envelope.sender, verdict.findings):
            for user in envelope.recipients:
                self._add(seen, self._hashes.owner(user).whole)

    def is_list(self, address: str, first_day: int) -> bool:
        seen = self._hashes.topic(Topic.LIST_ADDRESS, address)
        return bool(_USUAL_ADDRESS.match(address)) or self._table.has(seen + NOBODY, first_day)

    def may_be_list(self, address: str, owners: Iterable[bytes], first_day: int) -> bool:
        """By the posts that these users have had, which nothing vouched for."""
        seen = self._hashes.topic(Topic.LIST_ADDRESS, address)
        return any(self._table.has(seen + each, first_day) for each in owners)

    def has_spread(self, message_id: str, first_day: int) -> bool:
        return self._table.has(self._hashes.topic(Topic.PUBLIC_ID, message_id), first_day)

    def _add(self, topic: bytes, user: bytes) -> None:
        self._table.add(NewMark(topic + user, time.time(), True, user))


def is_post(mail: Mail) -> bool:
    is_marked = mail.header_start("precedence").startswith("list") or "mailing-list" in mail.headers
    return is_marked or bool(posting_addresses(mail))


def _may_come_from(address: str, sender: str, findings: Findings) -> bool:
    """A list takes its bounces in its own domain. Unchecked mail may come from anywhere."""
    facts = {fact for fact, _ in findings}
    if facts.isdisjoint(AUTHENTICATION):
        return True
    return owner(sender) == owner(address) and facts.isdisjoint((Fact.SPF_FAIL, Fact.SPF_SOFTFAIL))
