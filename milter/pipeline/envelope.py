"""What a front end knows about a message, besides its bytes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from spam_model.findings import Coverage, Findings


def new_id() -> str:
    return f"{random.getrandbits(48):012X}"


@dataclass(slots=True)
class Envelope:
    front_end: str
    """The way that it came in: smtp, milter, spamd or delivery."""
    client: str = ""
    """The IP address of the original client, or "" if it is unknown."""
    sender: str = ""
    """From MAIL FROM, with no angle brackets; "" is the null sender."""
    recipients: Sequence[str] = ()
    """Addresses with no angle brackets, or spamd's user name."""
    helo: str = ""
    """The name that the original client gave itself, which can be any text. "" if unknown."""
    client_name: str = ""
    """Its host name, if that leads back to its address. "" if it does not, or is unknown."""
    login: str = ""
    """The name under which it logged in. "" if it did not, or if we are not told the name."""
    outgoing: bool = False
    """The client logged in, or the message was submitted on the mail server itself."""
    knows_sender: bool = True
    is_from_headers: bool = False
    """There was no SMTP session to ask, so what is not given is taken from the trace headers."""
    is_cut: bool = False
    """Only the start of the message is there."""
    has_header_flood: bool = False
    """It has more forged copies of our headers than its front end can remove."""
    may_reject: bool = True
    """False where a refusal would become a bounce, or is not ours to give."""
    may_keep: bool = True
    """False where we do not have the message to ourselves, or not with its whole envelope."""
    coverage: Coverage = Coverage.NONE
    """That of the checks, once they have run."""
    queue_id: str = ""
    """Postfix's, once it is known."""
    head_start: object = None
    """What the look-ups have begun before the message arrived. Only they know its meaning."""
    findings: Findings | None = None
    """At delivery: what was found during SMTP, and is not checked again."""
    id: str = field(default_factory=new_id)
    """Ours, which a rejected sender can quote."""

    @property
    def users(self) -> Sequence[str | None]:
        """Those for whom the message is scored. None is nobody in particular."""
        return self.recipients if self.recipients and not self.outgoing else (None,)

    @property
    def rejection(self) -> str:
        """The SMTP reply for spam. It names no score or reason for a spammer to tune against."""
        return f"550 5.7.1 Message refused as spam. If that is wrong, tell postmaster id {self.id}"

    @property
    def blocking(self) -> str:
        """The SMTP reply for a recipient who takes no mail from this sender."""
        return (
            "550 5.7.1 This recipient takes no mail from you. "
            f"If that is wrong, tell postmaster id {self.id}"
        )

    @property
    def deferral(self) -> str:
        """The SMTP reply for a login that is over its limit. A person reads it."""
        return (
            "450 4.7.1 This account may not send to so many recipients in one hour. "
            f"Try later or with fewer, or tell postmaster id {self.id}"
        )
