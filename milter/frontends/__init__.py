"""The wire protocols. A front end knows its own protocol, and nothing of scoring.

The supervisor sets up each FrontEnd from the settings, at the start and at each reload, and owns
the listening sockets. A forked worker then asks it for one asyncio protocol a connection, which:

1. calls `services.connections.admit(self)` when it opens and `release(self)` when it closes,
   and is a `milter.limits.Connection`, so that the worker can time it out and stop it;
2. takes the bytes of each message from `services.budget`, and gives them back;
3. awaits `services.filter.judge(raw, envelope)`, which never raises;
4. answers, then calls `services.journal.record(envelope, verdict)` once a message.

After a reload the old worker accepts nothing new, and lives until its connections have ended.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from milter.limits import ByteBudget, Connections
from milter.settings import Settings

if TYPE_CHECKING:
    from milter.corrections import Corrections
    from milter.filter import Filter
    from milter.journal import Journal


@dataclass(frozen=True, slots=True)
class Services:
    """What one worker's connections share."""

    settings: Settings
    filter: "Filter"
    journal: "Journal"
    connections: Connections
    budget: ByteBudget
    corrections: "Corrections"


FrontEnd = Callable[[Services], asyncio.BaseProtocol]
"""Makes the protocol object for one new connection."""
