"""What is recorded of each message: a log line, the metrics and a row of history.

Recording never raises. The history is written in batches, in a thread, so mail never waits for it.
While another program has it locked, rows wait in memory.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict, shown_score
from milter.records.chore import Chore
from milter.records.log import MAX_FIELD_CHARS, LogLines, quoted
from milter.records.metrics import Counters
from spam_model.findings import pack_findings
from spam_model.store.database import StoreLocked
from spam_model.store.history.schema import HistoryRow
from spam_model.store.history.verdicts import History

BATCH_SECONDS = 0.2
PRUNE_SECONDS = 3600
MAX_WAITING_ROWS = 20_000
MAX_FINDINGS = 50

_Waiting = tuple[float, Envelope, Verdict, str]


class Recorder:
    def __init__(
        self, lines: LogLines, counters: Counters, history: History, days: int | None, model: str
    ) -> None:
        """The history is kept for so many `days`. With none, it is left as it is."""
        self._lines = lines
        self._counters = counters
        self._history = history
        self._days = days or 0
        self._model = model
        self._waiting: list[_Waiting] = []
        self._held_up: list[HistoryRow] = []
        """Belongs to the thread."""
        self._due = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "history")
        self._writing = Chore("the history is not being kept")

    def record(self, envelope: Envelope, verdict: Verdict, outcome: str = "") -> None:
        """`outcome` is the SMTP reply that the client got, if it was ours to give."""
        self._counters.count_message(envelope.front_end, verdict)
        self.write_down(envelope, verdict, outcome)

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
        self._due.clear()
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._write, entries)))

    def _write(self, entries: list[_Waiting]) -> None:
        rows, self._held_up = self._held_up, []
        due = len(rows) + len(entries)
        with self._writing:
            rows += [self._row(*entry) for entry in entries]
            try:
                self._history.add(rows, self._days)
            except StoreLocked:
                self._held_up = rows[:MAX_WAITING_ROWS]
                raise
            return
        self._counters.count_event("history_dropped", due - len(self._held_up))

    def _row(self, when: float, envelope: Envelope, verdict: Verdict, outcome: str) -> HistoryRow:
        return HistoryRow(
            when,
            envelope.id,
            _storable(envelope.queue_id),
            envelope.front_end,
            _storable(envelope.client),
            _storable(envelope.sender),
            _storable(verdict.author),
            "\n".join(map(_storable, envelope.recipients)),
            verdict.score,
            str(verdict.action),
            str(verdict.cause),
            self._model,
            _storable(outcome),
            "\n".join(
                [f"{name} {points:.2f} {detail}" for name, points, detail in verdict.reasons]
            ),
            _storable(envelope.helo),
            _storable(envelope.client_name),
            _storable(envelope.login),
            pack_findings(verdict.findings[:MAX_FINDINGS]),
        )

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
                "queue_id": _storable(envelope.queue_id),
                "via": envelope.front_end,
                "client": _storable(envelope.client),
                "sender": _storable(envelope.sender),
                "recipient": _storable(envelope.recipients[0] if envelope.recipients else ""),
                "recipients": len(envelope.recipients),
                "score": verdict.score,
                "action": verdict.action,
                "cause": verdict.cause,
                "model": self._model,
                "ms": round(verdict.seconds * 1000, 1),
                "outcome": _storable(outcome),
            }
        )


def _storable(text: str) -> str:
    """Bounded, and without the stand-ins for bytes that were not UTF-8, which SQLite refuses."""
    return text[:MAX_FIELD_CHARS].encode(errors="replace").decode()
