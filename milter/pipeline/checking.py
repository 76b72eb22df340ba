"""Runs a site's checks on a message. `milter.checks` has the checks themselves.

Look-ups come first. Those that wait do so side by side, under one deadline. One that misses it,
or whose peer fails, finds nothing: what could not be checked is unknown. Matchers follow, and never
wait.
"""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import NamedTuple

from milter.pipeline.envelope import Envelope
from spam_model.findings import Findings
from spam_model.reading.mail import Mail

MAX_WAIT_SECONDS = 4.0

Lookup = Callable[[Mail, Envelope], Findings | Awaitable[Findings]]
"""Finds facts out, at once if it can. Otherwise it returns what to wait for, or to cancel."""
Matcher = Callable[[Mail, Envelope, Findings], Findings]
"""Compares the message, and all that has been found, with what the site has listed."""
PendingFindings = Coroutine[None, None, Findings]


class Checks(NamedTuple):
    lookups: Sequence[Lookup] = ()
    matchers: Sequence[Matcher] = ()
    wait_seconds: float = MAX_WAIT_SECONDS

    def look_up(self, mail: Mail, envelope: Envelope) -> Findings | PendingFindings:
        found: Findings = ()
        awaited = []
        for lookup in self.lookups:
            if isinstance(result := lookup(mail, envelope), tuple):
                found += result
            else:
                awaited.append(result)
        return self._wait(awaited, found) if awaited else found

    def look_up_and_wait(self, mail: Mail, envelope: Envelope) -> Findings:
        """For a caller that has no event loop."""
        if isinstance(result := self.look_up(mail, envelope), tuple):
            return result
        import asyncio  # slow to import, for a command that checks one message

        return asyncio.run(result)

    def match(self, mail: Mail, envelope: Envelope, found: Findings) -> Findings:
        """What the look-ups have `found`, and what the matchers add to it."""
        for matcher in self.matchers:
            found += matcher(mail, envelope, found)
        return found

    async def _wait(self, awaited: list[Awaitable[Findings]], found: Findings) -> Findings:
        import asyncio

        tasks = [asyncio.ensure_future(each) for each in awaited]
        try:
            done, _ = await asyncio.wait(tasks, timeout=self.wait_seconds)
        finally:
            for task in tasks:
                task.cancel()
        for task in tasks:
            if task in done and not task.cancelled():
                with suppress(OSError):  # such as a time-out of its own; anything else is a bug
                    found += task.result()
        return found
