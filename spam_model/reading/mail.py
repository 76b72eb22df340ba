"""A message as its reader sees it."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from spam_model.reading.mime.field_values import first_address

HEADER_START_CHARACTERS = 400
"""Stored models depend on this."""


@dataclass(slots=True)
class Mail:
    subject: str = ""
    """Decoded, with disguises undone and other filters' tags removed."""
    text: str = ""
    """The visible text in reading order, bounded, with disguises undone and its case kept."""
    headers: dict[str, list[str]] = field(default_factory=dict)
    """The top-level fields by lower-case name, in their order: unfolded, encoded words kept."""
    author_name: str = ""
    """The display name of From, decoded, with disguises undone."""
    author: str = ""
    """The address of From in lower case, or "" if it has none. The envelope names the sender."""
    links: list[str] = field(default_factory=list)
    """The http(s) targets of visible anchors, and the URLs written in plain text."""
    document_links: list[str] = field(default_factory=list)
    """The last of `links`, which only a document or a QR code holds."""
    named_links: list[tuple[str, str]] = field(default_factory=list)
    """(the host that an anchor's text spells out, the anchor's target)."""
    images: list[str] = field(default_factory=list)
    """The source of each visible image larger than a dot; a data: URI is cut short."""
    attachments: list[tuple[str, str]] = field(default_factory=list)
    """(file name, content type) of each part that is not read as text, or is an attached file.

    Then the files within those: in an archive, with its content type, or in a wrapper.
    """
    other_names: list[tuple[str, str]] = field(default_factory=list, compare=False, repr=False)
    """The same for a part that is read as text and yet has a name, and for a second name.

    Some mail program may offer it as a file of that name. The model does not see these.
    """
    files: list[str] = field(default_factory=list)
    """A digest of each of those parts that is not tiny."""
    tags: set[str] = field(default_factory=set)
    """The names of the HTML elements in use; empty for plain text."""
    tricks: set[str] = field(default_factory=set)
    """The disguises that were undone, such as "hidden_text" or "lookalike_letters"."""
    limits: set[str] = field(default_factory=set)
    """The kinds of reading limit that it hit: size, structure, markup, padding, blank or cost."""
    other_form: "Mail | None" = None
    """The message without its documents. If it has none, the message as a plain-text client shows
    it, if that says something else than the HTML. So the first may in turn have the second."""
    has_files_to_open: bool = field(default=False, compare=False)
    enclosed: "Enclosed | None" = field(default=None, compare=False, repr=False)
    """What those files showed. None if they were not opened."""
    sources: list[tuple[bytes, str]] | None = field(default_factory=list, compare=False, repr=False)
    """(bytes, transfer encoding) of every form of the text, read or not. None if too large."""
    raw: bytes = field(default=b"", compare=False, repr=False)
    """As much of the message as the store keeps, from which its key is made."""

    def header_start(self, name: str) -> str:
        """The start of the first header of this name, in lower case, or ""."""
        values = self.headers.get(name)
        return values[0][:HEADER_START_CHARACTERS].lower() if values else ""

    def address_in(self, name: str) -> str:
        """The first address in the first header of this name, or ""."""
        values = self.headers.get(name)
        return first_address(values[0])[1] if values and "@" in values[0] else ""


@dataclass(slots=True)
class Page:
    """What one part shows."""

    text: str = ""
    links: list[str] = field(default_factory=list)
    named_links: list[tuple[str, str]] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)
    tricks: set[str] = field(default_factory=set)
    checked_chars: int | None = None
    """If some of the text was read without its styles, how much of it is known to show."""


@dataclass(slots=True)
class Enclosed:
    """What the files of a message show. The store keeps its packed form."""

    bodies: list[Page] = field(default_factory=list)
    """From the wrappers: winmail.dat, and opaque signatures."""
    documents: list[Page] = field(default_factory=list)
    names: list[tuple[str, str]] = field(default_factory=list)
    """The files within files. This and the next are listed as in `Mail.attachments`."""
    wrappers: list[tuple[str, str]] = field(default_factory=list)

    def pack(self) -> bytes:
        return json.dumps(asdict(self), default=sorted).encode()

    @classmethod
    def unpack(cls, packed: bytes) -> "Enclosed":
        def page(fields: dict[str, Any]) -> Page:
            fields["named_links"] = list(map(tuple, fields["named_links"]))
            fields["tags"], fields["tricks"] = set(fields["tags"]), set(fields["tricks"])
            return Page(**fields)

        stored = json.loads(packed)
        return cls(
            bodies=list(map(page, stored["bodies"])),
            documents=list(map(page, stored["documents"])),
            names=list(map(tuple, stored["names"])),
            wrappers=list(map(tuple, stored["wrappers"])),
        )
