"""The wire protocols. A front end knows its own protocol, and nothing of scoring.

The supervisor sets up each FrontEnd from the settings, at the start and at each reload, and owns
the listening sockets. A forked worker then asks it for one asyncio protocol a connection, which:

1. calls `services.connections.admit(self)` when it opens and `release(self)` when it closes,
   and is a `limits.Connection`, so that the worker can time it out and stop it;
2. takes the bytes of each message from `services.budget`, and gives them back;
3. awaits `services.filter.judge(raw, envelope)`, which never raises;
4. answers, then calls `services.recorder.record(envelope, verdict)` once a message.

After a reload the old worker accepts nothing new, and lives until its connections have ended.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from milter.config.settings import Settings
from milter.frontends.limits import ByteBudget, Connections
from milter.pipeline.envelope import Envelope

if TYPE_CHECKING:
    from milter.pipeline.filter import Filter
    from milter.pipeline.tickets import Tickets
    from milter.records.recorder import Recorder


class CorrectionTaker(Protocol):
    async def tell(self, raw: bytes, label: str, user: str) -> bool:
        """Record a user's correction, and say whether it was news. Raises PostsiftError."""


@dataclass(frozen=True, slots=True)
class Services:
    """What one worker's connections share."""

    settings: Settings
    filter: "Filter"
    recorder: "Recorder"
    connections: Connections
    budget: ByteBudget
    learning: CorrectionTaker
    tickets: "Tickets | None"

    def screen(self, envelope: Envelope, recipient: str) -> str:
        """At RCPT: the reply that refuses this recipient, or "". A refusal is recorded."""
        if not (refusal := self.filter.screen(envelope, recipient)):
            return ""
        self.recorder.record(*refusal, outcome=refusal[0].blocking)
        return refusal[0].blocking


FrontEnd = Callable[[Services], asyncio.BaseProtocol]
"""Makes the protocol object for one new connection."""
