"""What the pipeline asks of a site's checks. `milter.checks` has the checks themselves.

Look-ups come first, and may wait. What they could not check is unknown, and has no finding.
Matchers follow, and never wait. Nor does what is known of the site's own people, and nor do the
administrator's orders, which come last.
"""

from collections.abc import Callable, Coroutine, Sequence
from typing import NamedTuple

from milter.config.networks import Network
from milter.pipeline.condition import Condition
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Stamp, Verdict
from spam_model.findings import Coverage, Finding, Findings
from spam_model.reading.mail import Mail


class LookedUp(NamedTuple):
    findings: Findings = ()
    stamp: Stamp | None = None
    coverage: Coverage = Coverage.NONE


Pending = Coroutine[None, None, LookedUp]
Matcher = Callable[[Mail, Envelope, Findings], Findings]
"""Compares the message, and all that has been found, with what the site has listed."""


class Lookups:
    """These find nothing. Subclasses do."""

    blank_stamp: Stamp | None = None
    """For a message that is not checked."""

    def anticipate(self, envelope: Envelope) -> None:
        """Start on what the envelope alone decides, while the message is still arriving."""

    def look_up(self, raw: bytes, mail: Mail, envelope: Envelope) -> LookedUp | Pending:
        """At once if it can. Otherwise it returns what to wait for, which keeps a deadline."""
        return LookedUp()

    async def probe(self) -> None:
        """Bring `condition` up to date, and log what has changed."""

    async def watch(self) -> None:
        """One worker runs this beside its mail, and cancels it."""

    async def close(self) -> None:
        """Before the event loop ends."""

    def condition(self) -> Condition:
        """The same in all of a daemon's processes."""
        return Condition()


class People:
    """The site's users, and whom they write to. This knows nobody. A subclass does."""

    def may_send(self, envelope: Envelope) -> bool:
        """Whether an outgoing message is within its login's limit. If so, it is counted."""
        return True

    def note_outgoing(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> None:
        """It may have gone unread, or have been deferred."""

    def note_incoming(self, mail: Mail, envelope: Envelope, verdict: Verdict) -> None:
        """Once, during SMTP."""

    def findings(self, mail: Mail, envelope: Envelope, found: Findings) -> Sequence[Findings]:
        """For each of `envelope.users`, on top of what has been `found` for all."""
        return [()] * len(envelope.users)


class Orders:
    """What the administrator has laid down in lists and rules. This is nothing."""

    def findings(
        self, mail: Mail, envelope: Envelope, found: Findings, by_user: Sequence[Findings]
    ) -> Sequence[Findings]:
        """`by_user`, and for each of `envelope.users` the entry and the rules that hold."""
        return by_user

    def has_blocks(self) -> bool:
        return False

    def block_of(self, envelope: Envelope, recipient: str) -> Finding | None:
        """The entry that blocks this sender for a recipient, whatever the message may hold."""
        return None

    def refresh(self) -> None:
        """Take up what has changed in the lists. It waits, and raises PostsiftError."""

    def faults(self) -> list[str]:
        """Those of the list files."""
        return []


class Checks(NamedTuple):
    lookups: Lookups = Lookups()
    matchers: Sequence[Matcher] = ()
    relays: tuple[Network, ...] = ()
    """The site's own. Their mail is checked as that of the client before them."""
    people: People = People()
    orders: Orders = Orders()

    def match(self, mail: Mail, envelope: Envelope, found: Findings) -> Findings:
        """What the look-ups have `found`, and what the matchers add to it."""
        for matcher in self.matchers:
            found += matcher(mail, envelope, found)
        return found
