"""What a session asks of the place where its mail goes."""

from collections.abc import Awaitable
from typing import NamedTuple, Protocol

from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.wire import MailPath, Message, Reply


class Extensions(NamedTuple):
    """What the next hop offers in its reply to EHLO."""

    keywords: frozenset[bytes] = frozenset()
    size_limit: int = 0
    """0 if it names none."""
    xclient: tuple[bytes, ...] = ()
    xforward: tuple[bytes, ...] = ()
    """The names of the attributes that it takes."""


class NextHopError(Exception):
    """The next hop cannot be used just now. The text is for the log; the client gets a 4xx."""


class Delivery(Protocol):
    """One session's dealings with the next hop. A Reply goes to the client as it is.

    Each step may raise NextHopError. None has a time limit: the session cancels it.
    """

    def extensions(self, client: ClientInfo) -> Awaitable[Extensions]: ...

    async def mail(self, client: ClientInfo, sender: MailPath) -> Reply: ...

    def rcpt(self, recipient: MailPath) -> Awaitable[Reply]: ...

    async def data(self, message: Message) -> Reply:
        """A positive reply means that the next hop has taken the message over for good."""

    def reset(self) -> None:
        """Give up any unfinished message."""

    def close(self) -> None:
        """Also forget the client. The object may be used again."""
