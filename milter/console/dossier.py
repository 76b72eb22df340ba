"""All that is on record of a message, as far as a scope may see it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from milter.console.concealing import Concealer
from milter.console.index.hits import KEPT, Hits, id_hashes, times_of
from milter.console.scope import Scope, is_follow_up, scope_of
from milter.console.site import Site
from milter.records.rows import storable
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked
from spam_model.store.console.audit_log import DELETED, Change
from spam_model.store.history.schema import HistoryRow
from spam_model.store.part import NO_LIMIT, among
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.search import Search

KEPT_A_QUERY = 50
"""Mail that is to be kept waits for each."""


class Dossier:
    def __init__(
        self,
        site: Site,
        scope: Scope,
        kept: KeptMessage | None,
        rows: Sequence[HistoryRow],
        changes: Sequence[Change],
    ) -> None:
        """The scope sees the kept message, or at least one of the rows."""
        self._site = site
        every = [kept.verdict, *rows] if kept else rows
        self.concealer = Concealer(scope, every, site.settings.rules)
        self.kept = kept if kept and scope.sees(kept.verdict) else None
        """Whole, for acting on. A page shows only the attributes below."""
        seen = list(filter(scope.sees, every))
        verdicts = [row for row in seen if not is_follow_up(row)]
        # A message is kept before its queue id is known.
        first = [
            row._replace(queue_id=verdicts[-1].queue_id or row.queue_id) for row in verdicts[:1]
        ]
        own = first + sorted(filter(is_follow_up, seen), key=lambda row: row.time)
        self.rows = list(map(self.concealer.row, own))
        """The verdict, and then what became of the message."""
        self.verdict = self.rows[0]
        self.id = self.verdict.id
        self.is_for_several = "\n" in own[0].recipients
        self.recipients = list(filter(None, self.verdict.recipients.split("\n")))
        self.waiting = scope.waiting(self.kept) if self.kept else []
        """Those to whom this scope may release it."""
        self.held_for = set(self.recipients).intersection(self.kept.waiting if self.kept else ())
        self.changes = [each for each in changes if scope.includes(scope_of(each.domains))]
        self._deletions = [each for each in changes if each.label == DELETED]

    def deletion_for(self, recipient: str) -> float | None:
        """When someone deleted it in the console. That spared those who had it already."""
        row = self.verdict
        scopes = ((scope_of(each.domains), each.time) for each in self._deletions)
        return next((time for by, time in scopes if by.has(recipient) or by.has_sent(row)), None)

    @cached_property
    def content(self) -> bytes | None:
        store = self._site.store
        return store.quarantine.raw(self.id) if self.kept else store.contents.get(self.id)

    def mail(self) -> Mail | None:
        """The content as it is shown, and as rules are tried on it. Raises PostsiftError."""
        if not self.content:
            return None
        mail = unmarked(self._site.read(self.content), self._site.settings.subject_tags)
        return self.concealer.mail(mail)


def dossier_of(site: Site, scope: Scope, given_id: str) -> Dossier | None:
    """Call `site.catch_up` first."""
    id_, store = storable(given_id), site.store
    rows = [
        row
        for _, times in among(set(times_of(site.history, id_)))
        for row in store.history.find(NO_LIMIT, times=times, ids=[id_])
    ]
    kept = store.quarantine.get(id_)
    if not _is_seen(scope, kept, rows):
        return None
    return Dossier(site, scope, kept, rows, store.audit_log.about_messages([id_]))


def dossiers_of(site: Site, scope: Scope, hits: Hits) -> list[Dossier]:
    """Each has only the row that was hit. Any that have just gone are left out."""
    store, is_kept = site.store, hits["kind"] == KEPT
    kept = {
        each.verdict.id: each
        for _, times in among(set(hits["time"][is_kept].tolist()), KEPT_A_QUERY)
        for each in store.quarantine.find(Search(times=times), released=True)
    }
    rows: dict[str, list[HistoryRow]] = defaultdict(list)
    for _, times in among(set(hits["time"][~is_kept].tolist())):
        for row in store.history.find(NO_LIMIT, times=times):
            rows[row.id].append(row)
    known = [*kept, *rows]
    by_hash = dict(zip(id_hashes(known).tolist(), known, strict=True))
    ids = [by_hash[each] for each in hits["id"].tolist() if each in by_hash]
    changes: dict[str, list[Change]] = defaultdict(list)
    for change in store.audit_log.about_messages(ids):
        changes[change.message].append(change)
    return [
        Dossier(site, scope, kept.get(id_), rows[id_], changes[id_])
        for id_ in ids
        if _is_seen(scope, kept.get(id_), rows[id_])
    ]


def _is_seen(scope: Scope, kept: KeptMessage | None, rows: Sequence[HistoryRow]) -> bool:
    return bool(kept and scope.sees(kept.verdict)) or any(map(scope.sees, rows))
