"""All of a site's lists together, and the one entry that decides for each recipient.

One thread may bring them up to date while another looks things up. What cannot be read stays as
it was.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from milter.checks.authors import shown_authors
from milter.checks.lists.files import ListFile
from milter.checks.lists.table import Claims, ListTable, Match
from milter.config.networks import parse_ip
from milter.config.people import SITE, scopes_of
from milter.config.settings import Settings
from milter.pipeline.envelope import Envelope
from spam_model.addressing.addresses import all_addresses
from spam_model.findings import OF_LISTS, Fact, Finding, Findings, fails_authentication, is_verified
from spam_model.reading.mail import Mail
from spam_model.store.lists import ListEntry, Position, StoredLists


def configured_entries(settings: Settings) -> list[ListEntry]:
    return [
        *(ListEntry(str(name), is_allowed=True) for name in settings.allow),
        *(ListEntry(str(name)) for name in settings.block),
    ]


def list_files(settings: Settings) -> list[ListFile]:
    return [
        *(ListFile(path, is_allowed=True) for path in settings.allow_files),
        *(ListFile(path, is_allowed=False) for path in settings.block_files),
    ]


class AddedEntries:
    """Those that commands have added to the store. They outlast a reload."""

    def __init__(self, store: StoredLists) -> None:
        self.table = ListTable()
        self._store = store
        self._watch = store.watch()
        self._position: Position | None = None

    def catch_up(self) -> None:
        """Raises PostsiftError."""
        if not self._watch.has_changed():
            return
        with self._watch.reading():
            position, is_whole, entries = self._store.changes(self._position)
            if is_whole:
                self.table = ListTable(entries)
            else:
                self.table.update(entries, replace=True)
            self._position = position


class SiteLists:
    def __init__(self, settings: Settings, added: AddedEntries | None = None) -> None:
        """Raises PostsiftError if a file cannot be read."""
        self._configured = configured_entries(settings)
        self._files = list_files(settings)
        self._written = self._written_table()
        self._added = added

    @property
    def faults(self) -> list[str]:
        return [fault for file in self._files for fault in file.faults]

    @property
    def has_blocks(self) -> bool:
        return any(table.has_blocks for table in self._tables())

    def refresh(self) -> None:
        """Raises PostsiftError for the store. A file's trouble goes into `faults`."""
        if [file for file in self._files if file.refresh()]:
            self._written = self._written_table()
        if self._added:
            self._added.catch_up()

    def findings(self, mail: Mail, envelope: Envelope, found: Findings) -> Sequence[Findings]:
        """For each of `envelope.users`, the entry that decides, if there is one."""
        # At delivery: it held for the addresses of the envelope, which may be aliases.
        earlier = [Match.of(each) for each in envelope.findings or () if each.fact in OF_LISTS]
        if not (earlier or self._tables()):
            return [()] * len(envelope.users)
        claims = Claims(
            [mail.author] if is_verified(found) else [],
            [*dict.fromkeys((*shown_authors(mail), *all_addresses(envelope.sender)))],
            parse_ip(envelope.client),
        )
        by_user = list(map(scopes_of, envelope.users))
        best: dict[str, Match] = {}
        for scope, match in chain(
            ((SITE, each) for each in earlier), self._matches(claims, frozenset.union(*by_user))
        ):
            if not (match.finding.fact is Fact.OWN_ALLOW_LIST and fails_authentication(found)):
                best[scope] = max(match, best.get(scope, match))
        if not best:
            return [()] * len(by_user)
        winners = (max(filter(None, map(best.get, scopes)), default=None) for scopes in by_user)
        return [(match.finding,) if match else () for match in winners]

    def block_of(self, envelope: Envelope, recipient: str) -> Finding | None:
        """The entry that blocks by the envelope alone, if no From could overrule it."""
        claims = Claims([], all_addresses(envelope.sender), parse_ip(envelope.client))
        scopes = scopes_of(recipient)
        best = max((match for _, match in self._matches(claims, scopes)), default=None)
        if best is None or best.finding.fact is not Fact.BLOCK_LIST:
            return None
        rivals = (each for table in self._tables() for each in table.author_ranks(scopes))
        return None if any(rival > best.rank for rival in rivals) else best.finding

    def _matches(self, claims: Claims, scopes: frozenset[str]) -> Iterator[tuple[str, Match]]:
        for table in self._tables():
            yield from table.matches(claims, scopes)

    def _tables(self) -> list[ListTable]:
        return [table for table in (self._written, self._added and self._added.table) if table]

    def _written_table(self) -> ListTable:
        return ListTable(chain(self._configured, *(file.entries for file in self._files)))
