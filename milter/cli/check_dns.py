"""The look-ups of `postsift check --dns`. A batch of messages waits for DNS side by side."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace

from milter.cli.batches import Batch, batches
from milter.pipeline.checking import Checks, LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.received import trace_back
from spam_model.mailboxes import StoredMessage
from spam_model.reading import Mail, read_mail

Examined = tuple[str, Mail, Envelope, LookedUp]


def look_up_all(
    checks: Checks, messages: Iterable[StoredMessage], given: Envelope
) -> Iterator[Examined]:
    """What `given` lacks is taken from each message's headers."""

    async def look_up(stored: StoredMessage, mail: Mail) -> Examined:
        envelope = replace(given)
        trace_back(stored.raw, envelope, checks.relays)
        envelope.helo = given.helo or envelope.helo
        found = checks.lookups.look_up(stored.raw, mail, envelope)
        return stored.source, mail, envelope, found if isinstance(found, LookedUp) else await found

    async def look_up_batch(batch: Batch) -> list[Examined]:
        # All are read first, so that reading one does not use up the deadline of another.
        return await asyncio.gather(*[look_up(each, read_mail(each.raw)) for each in batch])

    with asyncio.Runner() as runner:
        try:
            runner.run(checks.lookups.probe())  # which warns of what is out of order
            for batch in batches(messages):
                yield from runner.run(look_up_batch(batch))
        finally:
            runner.run(checks.lookups.close())
