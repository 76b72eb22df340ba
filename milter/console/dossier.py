"""All that is on record of a message, as far as a scope may see it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from milter.console.index.hits import KEPT, Hits, id_hashes, times_of
from milter.console.scope import Scope, is_follow_up
from milter.console.site import Site
from milter.records.rows import storable
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked
from spam_model.store.history.schema import HistoryRow
from spam_model.store.part import NO_LIMIT, VALUES_A_QUERY
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.search import Search


class Dossier:
    def __init__(
        self, site: Site, scope: Scope, kept: KeptMessage | None, rows: Sequence[HistoryRow]
    ) -> None:
        """The scope sees each of them, and there is at least one."""
        self._site = site
        self.kept = kept
        """Whole, for acting on. A page shows only the attributes below."""
        first = [kept.verdict] if kept else [row for row in rows if not is_follow_up(row)][:1]
        own = first + sorted(filter(is_follow_up, rows), key=lambda row: row.time)
        self.conceal: Callable[[str], str] = scope.concealer(own)
        self.rows = [scope.shown(row, site.settings.rules, self.conceal) for row in own]
        """The verdict, and then what became of the message."""
        self.verdict = self.rows[0]
        self.id = self.verdict.id
        if kept:  # it is kept before the client is answered
            told = next((row for row in rows if not is_follow_up(row)), None)
            queue_id = self.verdict.queue_id or (told.queue_id if told else "")
            self.verdict = self.rows[0] = self.verdict._replace(queue_id=queue_id)
        self.recipients = list(filter(None, self.verdict.recipients.split("\n")))
        self.waiting = scope.waiting(kept) if kept else []
        """Those to whom this scope may release it."""
        self.held_for = [each for each in kept.waiting if each in self.recipients] if kept else []

    @cached_property
    def content(self) -> bytes | None:
        store = self._site.store
        return store.quarantine.raw(self.id) if self.kept else store.contents.get(self.id)

    def mail(self) -> Mail | None:
        """The content as it is shown, and as rules are tried on it. Raises PostsiftError."""
        if not self.content:
            return None
        mail = unmarked(self._site.read(self.content), self._site.settings.subject_tags)
        return _concealed(mail, self.conceal)


def dossier_of(site: Site, scope: Scope, given_id: str) -> Dossier | None:
    """Call `site.catch_up` first."""
    id_ = storable(given_id)
    kept, times = site.store.quarantine.get(id_), times_of(site.history, id_)[:VALUES_A_QUERY]
    rows = site.store.history.find(NO_LIMIT, times=times, ids=[id_]) if times else []
    return _if_seen(site, scope, kept, rows)


def dossiers_of(site: Site, scope: Scope, hits: Hits) -> list[Dossier]:
    """Each has only the row that was hit. Any that have just gone are left out."""
    kept: dict[int, KeptMessage] = {}
    rows: dict[int, list[HistoryRow]] = defaultdict(list)
    for start in range(0, len(hits), VALUES_A_QUERY):
        some = hits[start : start + VALUES_A_QUERY]
        if times := some["time"][some["kind"] == KEPT].tolist():
            found = site.store.quarantine.find(Search(times=times), released=True)
            numbers = id_hashes([each.verdict.id for each in found]).tolist()
            kept.update(zip(numbers, found, strict=True))
        if times := some["time"][some["kind"] != KEPT].tolist():
            told = site.store.history.find(NO_LIMIT, times=times)
            for number, row in zip(
                id_hashes([each.id for each in told]).tolist(), told, strict=True
            ):
                rows[number].append(row)
    dossiers = (_if_seen(site, scope, kept.get(each), rows[each]) for each in hits["id"].tolist())
    return list(filter(None, dossiers))


def _if_seen(
    site: Site, scope: Scope, kept: KeptMessage | None, rows: Sequence[HistoryRow]
) -> Dossier | None:
    kept = kept if kept and scope.sees(kept.verdict) else None
    rows = list(filter(scope.sees, rows))
    return Dossier(site, scope, kept, rows) if kept or rows else None


def _concealed(mail: Mail, conceal: Callable[[str], str]) -> Mail:
    texts = {
        name: conceal(getattr(mail, name)) for name in ("subject", "text", "author", "author_name")
    }
    return replace(
        mail,
        headers={name: list(map(conceal, values)) for name, values in mail.headers.items()},
        links=list(map(conceal, mail.links)),
        attachments=[(conceal(name), kind) for name, kind in mail.attachments],
        other_form=mail.other_form and _concealed(mail.other_form, conceal),
        **texts,  # type: ignore[arg-type]
    )
