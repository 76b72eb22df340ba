"""The look-ups of one message: its cap on queries, its deadline, and running its checks again."""

import asyncio
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from milter.checks.dns import Answer, Kind, Unanswered, is_name
from milter.checks.dns.resolver import Question, Reply, Resolver

MAX_QUERIES = 350
"""Different questions, from the cache or not, so that a result does not depend on the cache."""
RESERVED_QUERIES = 250
"""For the From domain: more than its DMARC records, its keys and its SPF record can need."""

Result = TypeVar("Result")
_NO_SUCH_NAME = Answer(exists=False)


class Queries:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._answers: dict[Question, Answer | None] = {}
        """None for a question that is open or has failed."""
        self._open: dict[Question, Reply] = {}
        self._unreserved = 0
        self._misses = 0
        self._settled: dict[Hashable, Any] = {}

    def ask(self, kind: Kind, name: str, reserved: bool = False) -> Answer:
        if (question := (kind, name)) not in self._answers:
            if not is_name(name):
                return _NO_SUCH_NAME
            try:
                self._start(question, reserved)
            except Unanswered:
                self._misses += 1  # a limit has stopped it, and a later run may ask it as reserved
                raise
        if answer := self._answers[question]:
            return answer
        self._misses += question in self._open
        raise Unanswered

    def ask_reserved(self, kind: Kind, name: str) -> Answer:
        return self.ask(kind, name, reserved=True)

    def once(self, key: Hashable, part: Callable[..., Result], *arguments: object) -> Result:
        """Run one part of the checks, unless an earlier run of it had no open question."""
        if key in self._settled:
            return self._settled[key]
        misses = self._misses
        result = part(*arguments)
        if misses == self._misses:
            self._settled[key] = result
        return result

    @property
    def are_open(self) -> bool:
        return bool(self._open)

    @property
    def are_all_answered(self) -> bool:
        return not self._are_unreserved_spent and None not in self._answers.values()

    @property
    def _are_unreserved_spent(self) -> bool:
        return self._unreserved >= MAX_QUERIES - RESERVED_QUERIES

    async def settle(self, checks: Callable[[], Result]) -> Result:
        """What `checks` come to, once they have no open question or the deadline has come."""
        deadline = time.monotonic() + self._resolver.wait_seconds
        while True:
            for question in [each for each, reply in self._open.items() if reply.done()]:
                self._answers[question] = self._open.pop(question).result()
            result = checks()
            if not self._open:
                return result
            if (left := deadline - time.monotonic()) <= 0:
                self._resolver.doubt()
                return result
            await asyncio.wait(self._open.values(), timeout=left, return_when="FIRST_COMPLETED")

    def _start(self, question: Question, reserved: bool) -> None:
        is_spent = not reserved and self._are_unreserved_spent
        if is_spent or len(self._answers) >= MAX_QUERIES:
            raise Unanswered
        if isinstance(found := self._resolver.ask(question, reserved), Answer):
            self._answers[question] = found
        else:
            self._answers[question], self._open[question] = None, found
        self._unreserved += not reserved
