"""A process's way to the site's resolver: a bounded cache, and knowing when the resolver is down.

Any domain's servers can be silent, so a failed query proves nothing. It only sets off a probe,
whose answer no sender controls. While probes fail, questions are answered from the cache alone.
"""

import asyncio
import logging
import math
import mmap
import secrets
import time
from collections import OrderedDict
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

import aiodns
import pycares

from milter.checks.dns import Answer, Kind, Unanswered, is_plain_name
from milter.config.endpoints import TcpAddress

MIN_TTL_SECONDS, MAX_TTL_SECONDS = 5, 3600
NEGATIVE_TTL_SECONDS = 60
"""pycares does not show how long "no such record" holds. After this, c-ares's cache answers."""
MAX_CACHE_BYTES = 4 << 20
ENTRY_BYTES, RECORD_BYTES = 400, 60
"""What an answer, and each of its records, takes in memory besides its text."""
MAX_ANSWER_BYTES = 48 << 10
"""Records past this are left out. Domains with many TXT records reach a quarter of it."""
MAX_OPEN_QUERIES = 15_000
"""Reserved queries may open as many again. A socket can tell 65,536 apart."""
MAX_LONE_QUERIES = 500
FIRST_RETRY_SECONDS = 0.25
"""The least that c-ares waits, however it is set. Each further try waits up to twice as long."""
PROBE_SECONDS = 1.5
"""How long a probe waits, and the pause after it."""

Question = tuple[Kind, str]
Query = asyncio.Future[pycares.DNSResult]
Reply = asyncio.Future[Answer | None]
"""None if the query has failed."""

_FIELDS = {"A": "addr", "AAAA": "addr", "MX": "exchange", "PTR": "dname", "TXT": "data"}
_NOTHING_THERE = (aiodns.error.ARES_ENODATA, aiodns.error.ARES_ENOTFOUND)
_UNPARSABLE = (aiodns.error.ARES_EBADRESP, aiodns.error.ARES_EBADNAME)

log = logging.getLogger(__name__)


class Resolver:
    """Opens nothing until it is asked. Processes that are forked from it share `is_down`."""

    def __init__(self, servers: Sequence[TcpAddress], wait_seconds: float) -> None:
        """With no `servers`, those of /etc/resolv.conf are used."""
        self.wait_seconds = wait_seconds
        self._servers = servers
        self._down = mmap.mmap(-1, 1)
        self._cache: OrderedDict[Question, Answer] = OrderedDict()
        self._cache_bytes = 0
        self._open: dict[Question, Reply] = {}
        self._channel: aiodns.DNSResolver | None = None
        self._channel_bytes = 0
        self._lone_queries = 0
        self._probing = False
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_down(self) -> bool:
        return bool(self._down[0])

    def ask(self, question: Question, reserved: bool = False) -> Answer | Reply:
        """From the cache, or else a reply to wait for, and not to cancel. Raises Unanswered."""
        if (answer := self._cache.get(question)) and answer.expires > time.monotonic():
            self._cache.move_to_end(question)
            return answer
        if self.is_down:
            self.doubt()  # the process that found it down may be gone
            raise Unanswered
        if question not in self._open:
            if len(self._open) >= MAX_OPEN_QUERIES * (1 + reserved):
                raise Unanswered
            is_plain = is_plain_name(question[1])
            if not (is_plain or self._has_room_alone(reserved)):
                raise Unanswered
            self._open[question] = reply = asyncio.get_running_loop().create_future()
            if is_plain:
                receive = partial(self._receive, question, reply, reserved)
                self._send(question).add_done_callback(receive)
            else:
                self._ask_alone(question, reply)
        return self._open[question]

    def doubt(self) -> None:
        """A query has failed or is overdue, so find out whether the resolver is to blame."""
        if not self._probing:
            self._probing = True
            self.in_background(self._probe_until_up())

    async def probe(self) -> None:
        """Find out whether it is down. One lost probe will not do: a flood could cause that."""
        self._set_down(not (await self._answers_probe() or await self._answers_probe()))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if channel := self._channel:
            self._channel = None
            await channel.close()

    def _send(self, question: Question) -> Query:
        # c-ares has a cache of its own, with no bound and no switch. It ends with its channel.
        if self._channel and self._channel_bytes > MAX_CACHE_BYTES:
            self.in_background(self._retire(self._channel))
            self._channel = None
        if not self._channel:
            tries = 1 + math.ceil(math.log2(max(2, self.wait_seconds / FIRST_RETRY_SECONDS)))
            self._channel = aiodns.DNSResolver([*map(str, self._servers)], timeout=0.5, tries=tries)
            self._channel_bytes = 0
        return self._channel.query_dns(question[1], question[0])

    async def _retire(self, channel: aiodns.DNSResolver) -> None:
        try:
            await asyncio.sleep(self.wait_seconds)  # for its open queries
        finally:
            await channel.close()

    def _receive(self, question: Question, reply: Reply, reserved: bool, query: Query) -> None:
        if answer := _answer_of(query, question[0]):
            self._remember(question, answer)
        elif self._channel and _error_code(query) in _UNPARSABLE and self._has_room_alone(reserved):
            self._ask_alone(question, reply)
            return
        elif self._channel:
            self.doubt()
        self._reply(question, reply, answer)

    def _has_room_alone(self, reserved: bool) -> bool:
        return self._lone_queries < MAX_LONE_QUERIES * (1 + reserved)

    def _ask_alone(self, question: Question, reply: Reply) -> None:
        async def ask() -> None:
            answer = None
            try:
                from milter.checks.dns.lone_queries import ask_alone

                answer = await ask_alone(self._servers, *question, self.wait_seconds)
            finally:
                self._lone_queries -= 1
                self._reply(question, reply, answer)

        self._lone_queries += 1
        self.in_background(ask())

    def _reply(self, question: Question, reply: Reply, answer: Answer | None) -> None:
        if not reply.done():
            del self._open[question]
            reply.set_result(answer)

    def _remember(self, question: Question, answer: Answer) -> None:
        if outdated := self._cache.pop(question, None):
            self._cache_bytes -= _size(outdated)
        self._cache[question] = answer
        self._cache_bytes += _size(answer)
        self._channel_bytes += _size(answer)
        while self._cache_bytes > MAX_CACHE_BYTES:
            self._cache_bytes -= _size(self._cache.popitem(last=False)[1])

    async def _answers_probe(self) -> bool:
        """The name is new each time, so that no cache on the way hides a dead uplink."""
        query = self._send(("TXT", f"postsift-{secrets.token_hex(6)}.arpa"))
        query.add_done_callback(_error_code)  # or asyncio would log a late error
        await asyncio.wait([query], timeout=PROBE_SECONDS)
        return query.done() and _error_code(query) in (0, *_NOTHING_THERE, *_UNPARSABLE)

    async def _probe_until_up(self) -> None:
        try:
            while True:
                await self.probe()
                await asyncio.sleep(PROBE_SECONDS)
                if not self.is_down:
                    return
        finally:
            self._probing = False

    def _set_down(self, down: bool) -> None:
        if down and not self.is_down:
            log.warning("the DNS resolver does not answer, so senders go unchecked until it does")
        elif self.is_down and not down:
            log.info("the DNS resolver answers again")
        self._down[0] = down
        while down and self._open:
            self._open.popitem()[1].set_result(None)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)  # the loop keeps only a weak reference
        task.add_done_callback(self._tasks.discard)


def _error_code(query: Query) -> int:
    return error.args[0] if (error := query.exception()) else 0


def _answer_of(query: Query, kind: Kind) -> Answer | None:
    now = time.monotonic()
    if code := _error_code(query):
        if code not in _NOTHING_THERE:
            return None
        return Answer((), code == aiodns.error.ARES_ENODATA, now + NEGATIVE_TTL_SECONDS)
    found = query.result().answer
    records, size = [], 0
    for record in found:
        if record.type == aiodns.query_type_map[kind]:  # and not an alias on the way
            value = getattr(record.data, _FIELDS[kind])
            if (size := size + RECORD_BYTES + len(value)) > MAX_ANSWER_BYTES:
                break
            records.append(value.decode("latin-1") if kind == "TXT" else str(value).lower())
    ttl = min(record.ttl for record in found) if records else NEGATIVE_TTL_SECONDS
    return Answer(tuple(records), True, now + max(MIN_TTL_SECONDS, min(ttl, MAX_TTL_SECONDS)))


def _size(answer: Answer) -> int:
    return ENTRY_BYTES + sum(RECORD_BYTES + len(record) for record in answer.records)
