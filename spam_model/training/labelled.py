"""Reads mail of a known class: named mailboxes, CSV files, users' folders and corrections.

Each reader raises PostsiftError for a bad source when it is called, before any mail is read.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from spam_model.findings import Findings
from spam_model.identity import format_1_key, message_key
from spam_model.learning.audiences import is_domain
from spam_model.learning.site_config import SiteConfig
from spam_model.mailboxes import StoredMessage, read_paths
from spam_model.mailboxes.message import Skipped, source_of
from spam_model.reading import Mail, read_kept, read_mail, read_text, read_unopened
from spam_model.reading.marks import unmarked
from spam_model.store.corrections import Correction
from spam_model.training.preconditions import needs_extra

MAX_TITLE_CHARACTERS = 100


class ClassLabel(NamedTuple):
    """Who gave which message its class."""

    spam: bool
    key: bytes = b""
    source: str = ""
    title: str = ""
    """The subject, or else the start of the text."""
    time: float = 0
    """When the message arrived, in seconds since 1970; 0 if that is unknown."""
    user: str | None = None
    """None for the administrator, and for a correction by a trusted user."""
    weight: float = 1
    corrected: bool = False
    format_1_key: bytes = b""

    def is_among(self, keys: Collection[bytes]) -> bool:
        return self.key in keys or self.format_1_key in keys

    @property
    def plain(self) -> bool:
        """Corrections are hard by choice, and a capped user's mail must not hold up everyone's."""
        return self.weight == 1 and not self.corrected


class Labelled(NamedTuple):
    mail: Mail
    label: ClassLabel
    findings: Findings | None = None
    """None until the message is `examined`, unless they were stored with it."""


def from_paths(ham: Sequence[str], spam: Sequence[str], skipped: Skipped) -> Iterator[Labelled]:
    return from_stored(chain(read_paths(ham, skipped, "ham"), read_paths(spam, skipped, "spam")))


def from_stored(messages: Iterable[StoredMessage]) -> Iterator[Labelled]:
    for stored in messages:
        mail = read_mail(stored.raw)
        label = _label(mail, bool(stored.spam), stored.source, stored.raw)
        label = label._replace(time=stored.time or 0, user=stored.user, weight=stored.weight)
        yield Labelled(mail, label)


def from_csv(
    paths: Sequence[str],
    encoding: str | None = None,
    label_column: str | None = None,
    text_column: str | None = None,
) -> Iterator[Labelled]:
    if not paths:
        return iter(())
    with needs_extra("--csv"):
        from spam_model.training.csv_rows import read_rows
    tables = [
        (source_of(path), read_rows(path, encoding, label_column, text_column)) for path in paths
    ]
    return (
        Labelled(mail := read_text(text), _label(mail, spam, f"{source}#{number}"))
        for source, rows in tables
        for number, (text, spam) in enumerate(rows, 1)
    )


def from_corrections(corrections: Iterable[Correction]) -> Iterator[Labelled]:
    """Without the words of domains' administrators, since the model judges every domain's mail."""
    for correction in corrections:
        if is_domain(correction.user or ""):
            continue
        source = f"a correction by {correction.user or 'the administrator'}"
        mail = read_kept(correction.raw, correction.enclosed)
        label = _label(mail, correction.spam, source, correction.raw)._replace(
            time=StoredMessage(correction.raw, source, correction.time).time or 0,
            user=None if correction.trusted else correction.user,
            corrected=True,
        )
        yield Labelled(mail, label, correction.findings)


def examined(labelled: Iterable[Labelled], config: SiteConfig) -> Iterator[Labelled]:
    """The mail as the daemon scored it: without our own marks, and with its findings.

    The keys were made before, so they do not depend on the subject tag.
    """
    for mail, label, stored in labelled:
        if stored is None:
            bare, findings = config.examine(mail)
        else:
            bare, findings = unmarked(mail, config.subject_tag), stored
        yield Labelled(bare, label, findings)


def _label(mail: Mail, spam: bool, source: str, raw: bytes = b"") -> ClassLabel:
    title = (mail.subject or mail.text)[:MAX_TITLE_CHARACTERS]
    # The release that made such keys opened no files.
    old_key = format_1_key(read_unopened(raw) if mail.enclosed else mail)
    return ClassLabel(spam, message_key(mail), source, title, format_1_key=old_key)
