"""A message as its reader sees it."""

from dataclasses import dataclass, field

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
    named_links: list[tuple[str, str]] = field(default_factory=list)
    """(the host that an anchor's text spells out, the anchor's target)."""
    images: list[str] = field(default_factory=list)
    """The source of each visible image larger than a dot; a data: URI is cut short."""
    attachments: list[tuple[str, str]] = field(default_factory=list)
    """(file name, content type) of each part that is not read as text, or is an attached file."""
    files: list[str] = field(default_factory=list)
    """A digest of each of those that is not tiny."""
    tags: set[str] = field(default_factory=set)
    """The names of the HTML elements in use; empty for plain text."""
    tricks: set[str] = field(default_factory=set)
    """The disguises that were undone, such as "hidden_text" or "lookalike_letters"."""
    limits: set[str] = field(default_factory=set)
    """The kinds of reading limit that it hit: size, structure, markup, padding, blank or cost."""
    other_form: "Mail | None" = None
    """The message as a plain-text client shows it, if that says something else than the HTML."""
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
