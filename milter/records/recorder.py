"""What is recorded of each message: a log line, the metrics and a row of history.

Recording never raises. The history is written in batches, in a thread, so mail never waits for it.
While another program has it locked, rows wait in memory.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from milter.config.settings import Settings
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import unjudged
from milter.pipeline.verdict import Action, Cause, Verdict, shown_score
from milter.records.chore import Chore
from milter.records.log import LogLines, quoted
from milter.records.metrics import Counters
from milter.records.rows import storable, verdict_row
from spam_model.days import DAY_SECONDS
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store
from spam_model.store.history.contents import MAX_MESSAGE_BYTES, Content
from spam_model.store.history.schema import HistoryRow

BATCH_SECONDS = 0.2
PRUNE_SECONDS = 3600
OVERLAP_SECONDS = 4000
"""After a reload, old workers and new ones run side by side for less than this."""
MAX_WAITING_ROWS = 20_000
MAX_WAITING_BYTES = 32 << 20
"""Of the messages themselves."""

_Waiting = tuple[float, Envelope, Verdict, str]
_Copy = tuple[str, float, bytes, Verdict]


class Recorder:
    def __init__(
        self, lines: LogLines, counters: Counters, store: Store, settings: Settings, model: str
    ) -> None:
        """With `history_days` off, the history is left as it is."""
        self._lines = lines
        self._counters = counters
        self._store = store
        self._days = settings.history_days or 0
        self._subject_days = settings.subject_days
        self._copy_days = self._subject_days if settings.history_content == "message" else 0
        self._model = model
        self._started = time.time()
        self._prune_at = 0.0
        self._waiting: list[_Waiting] = []
        self._copies: list[_Copy] = []
        self._copied_bytes = 0
        self._held_up: list[HistoryRow] = []
        """Belongs to the thread."""
        self._due = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "history")
        self._writing = Chore("the history is not being kept")
        self._copying = Chore("the history's copies of mail are not being kept")

    def record(
        self, envelope: Envelope, verdict: Verdict, outcome: str = "", raw: bytes = b""
    ) -> None:
        """`outcome` is the SMTP reply that the client got, if it was ours to give."""
        self._counters.count_message(envelope.front_end, verdict)
        self.write_down(envelope, verdict, outcome)
        is_kept_already = verdict.action is Action.QUARANTINE or verdict.cause is Cause.RELEASED
        if self._copy_days and raw and not is_kept_already:
            raw = raw[:MAX_MESSAGE_BYTES]
            if self._copied_bytes + len(raw) <= MAX_WAITING_BYTES:
                self._copied_bytes += len(raw)
                self._copies.append((envelope.id, time.time(), raw, verdict))

    def count_delivery(self, result: str) -> None:
        self._counters.count_delivery(result)

    def write_down(self, envelope: Envelope, verdict: Verdict, outcome: str = "") -> None:
        """In the log and the history alone."""
        if self._lines.as_json:
            self._log_json(envelope, verdict, outcome)
        else:
            self._log_text(envelope, verdict, outcome)
        if not self._days:
            return
        if len(self._waiting) < MAX_WAITING_ROWS:
            self._waiting.append((time.time(), envelope, verdict, outcome))
            self._due.set()
        else:
            self._counters.count_event("history_dropped")

    async def keep_history(self) -> None:
        """Write what is waiting, until cancelled. With no mail, old rows must still expire."""
        if self._days and not self._copy_days:
            self._thread.submit(self._erase_copies)
        while self._days:
            await self._flush()
            pause = 0 if self._held_up else PRUNE_SECONDS
            timer = asyncio.get_running_loop().call_later(pause, self._due.set)
            await self._due.wait()
            timer.cancel()
            await asyncio.sleep(BATCH_SECONDS)

    async def close(self) -> None:
        if self._days:
            await self._flush()
            self._counters.count_event("history_dropped", len(self._held_up))

    async def _flush(self) -> None:
        entries, self._waiting = self._waiting, []
        copies, self._copies, self._copied_bytes = self._copies, [], 0
        self._due.clear()
        if copies or time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + PRUNE_SECONDS
            self._thread.submit(self._write_copies, copies)
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._write, entries)))

    def _write(self, entries: list[_Waiting]) -> None:
        rows, self._held_up = self._held_up, []
        due = len(rows) + len(entries)
        with self._writing:
            rows += [verdict_row(*each, self._model, bool(self._subject_days)) for each in entries]
            try:
                self._store.history.add(rows, self._days, self._kept_since(self._subject_days))
            except StoreLocked:
                self._held_up = rows[:MAX_WAITING_ROWS]
                raise
            return
        self._counters.count_event("history_dropped", due - len(self._held_up))

    def _kept_since(self, days: int) -> float:
        """If we keep none, recent ones may be those of a worker that is about to replace us."""
        if days:
            return time.time() - days * DAY_SECONDS
        return max(self._started, time.time() - OVERLAP_SECONDS)

    def _erase_copies(self) -> None:
        with Chore("the history's old copies of mail are not erased"):
            self._store.contents.erase()

    def _write_copies(self, copies: list[_Copy]) -> None:
        """Unlike rows they are not tried again, since they are large."""
        with self._copying:
            contents = [
                Content(id_, when, unjudged(raw, verdict)) for id_, when, raw, verdict in copies
            ]
            self._store.contents.add(contents, self._kept_since(self._copy_days))

    def _log_text(self, envelope: Envelope, verdict: Verdict, outcome: str) -> None:
        recipients = envelope.recipients
        self._lines.write_text(
            f"id={envelope.id} queue_id={quoted(envelope.queue_id)} via={envelope.front_end} "
            f"client={quoted(envelope.client)} sender={quoted(envelope.sender)} "
            f"recipient={quoted(recipients[0] if recipients else '')} recipients={len(recipients)} "
            f"score={'none' if verdict.score is None else shown_score(verdict.score)} "
            f"action={verdict.action!s} cause={verdict.cause!s} model={self._model} "
            f"ms={verdict.seconds * 1000:.1f}{outcome and f' outcome={quoted(outcome)}'}"
        )

    def _log_json(self, envelope: Envelope, verdict: Verdict, outcome: str) -> None:
        self._lines.write_json(
            {
                "level": "info",
                "id": envelope.id,
                "queue_id": storable(envelope.queue_id),
                "via": envelope.front_end,
                "client": storable(envelope.client),
                "sender": storable(envelope.sender),
                "recipient": storable(envelope.recipients[0] if envelope.recipients else ""),
                "recipients": len(envelope.recipients),
                "score": verdict.score,
                "action": verdict.action,
                "cause": verdict.cause,
                "model": self._model,
                "ms": round(verdict.seconds * 1000, 1),
                "outcome": storable(outcome),
            }
        )
