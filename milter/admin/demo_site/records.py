"""What a daemon would have stored of the week, with the times at which it would have done so."""

from collections import Counter

from milter.admin.demo_site.traffic import Arrival
from milter.config.settings import Settings
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import unjudged
from milter.pipeline.verdict import Action, Cause, Verdict
from milter.records.rows import verdict_row
from spam_model.store.folder import Store
from spam_model.store.history.contents import Content
from spam_model.store.history.schema import HistoryRow
from spam_model.store.quarantine.messages import KeptMessage

RELEASE_SECONDS = 50 * 60
"""How long the help desk takes."""


class Records:
    def __init__(self, model: str, now: float) -> None:
        self._model = model
        self._now = now
        self._rows: list[HistoryRow] = []
        self._copies: list[Content] = []
        self._kept: list[tuple[KeptMessage, bytes]] = []
        self._releases: Counter[str] = Counter()
        """By the letter's subject."""

    def add_row(
        self, when: float, envelope: Envelope, verdict: Verdict, outcome: str = ""
    ) -> HistoryRow:
        row = verdict_row(when, envelope, verdict, outcome, self._model, with_subject=True)
        self._rows.append(row)
        return row

    def add_message(self, arrival: Arrival, verdict: Verdict) -> None:
        when, letter, envelope, raw, _ = arrival
        row = self.add_row(when, envelope, verdict)
        raw = unjudged(raw, verdict)
        if verdict.action is not Action.QUARANTINE:
            self._copies.append(Content(envelope.id, when, raw))
            return
        waiting = envelope.recipients
        if self._releases[letter.subject] < letter.releases:
            self._releases[letter.subject] += 1
            self._rows.append(_release_row(row, min(when + RELEASE_SECONDS, self._now)))
            waiting = ()
        self._kept.append((KeptMessage(row, waiting, len(raw), envelope.outgoing), raw))

    def write(self, store: Store, settings: Settings) -> None:
        store.history.add(sorted(self._rows, key=lambda row: row.time), settings.history_days)
        store.contents.add(sorted(self._copies, key=lambda copy: copy.time), since=0)
        store.quarantine.add(self._kept, settings.max_quarantine_bytes)


def _release_row(kept: HistoryRow, when: float) -> HistoryRow:
    """As `quarantine.releasing` writes it, which knows no time but the present."""
    return kept._replace(
        time=when,
        queue_id="",
        via="release",
        action=Action.ACCEPT.value,
        cause=Cause.RELEASED.value,
        outcome="250 2.0.0 Ok",
        reasons="",
        findings="",
    )
