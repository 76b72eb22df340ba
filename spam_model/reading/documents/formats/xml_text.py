"""The text and links of SVG, and of the XML in Office and OpenDocument files.

It is parsed as a stream, and only until enough text is found. Expat fetches no external entity.
Elements are known by their local names, on which these formats do not clash.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO
from xml.parsers import expat

from spam_model.reading.charsets import decode_text
from spam_model.reading.documents.files import files_in_markup
from spam_model.reading.documents.formats import code_pages  # noqa: F401  XML may name one
from spam_model.reading.documents.formats.fields import field_links
from spam_model.reading.documents.pieces import MAX_DOCUMENT_CHARS, MAX_DOCUMENT_LINKS, Piece, Role

MAX_XML_BYTES = 4 << 20
"""Of one XML file."""

_CHUNK_BYTES = 64 << 10
_SHOWN = frozenset(("t", "p", "h", "text", "foreignObject"))
_UNSEEN = frozenset((
    "style", "title", "desc", "metadata", "Fallback", "del", "delText", "rPh", "tracked-changes",
    "annotation", "binary-data", "posOffset", "align", "pctWidth", "pctHeight", "binData", "notes",
    "master-styles",
))  # fmt: skip
_INSTRUCTIONS = frozenset(("instrText", "f"))
_GAPS = {
    **dict.fromkeys(("p", "h", "text", "si", "is", "br", "cr", "line-break", "div"), "\n"),
    **dict.fromkeys(("tab", "s"), " "),
}
_DECLARATION = re.compile(rb"""<\?xml[^>]*?encoding\s*=\s*["']([\w.-]++)[^>]*+>""")
_OFF = ("0", "false", "off")
_SVG_HIDDEN = re.compile(r"display:\s*none|visibility:\s*hidden")
# An SVG's script may send the browser on.
_SCRIPT_TARGET = re.compile(
    r"""\b(?:location(?:\.href|\.replace|\.assign)?|open)\s*+[=(]\s*+["'`](http[^\s"'`]++)"""
)


def read(data: bytes) -> Iterator[Piece]:
    data = data.lstrip()
    if declared := _DECLARATION.match(data):  # Expat refuses Shift_JIS, GBK and their like
        data = decode_text(data[declared.end() :], declared[1].decode()).encode(errors="replace")
    yield from read_xml(BytesIO(data))
    for file in files_in_markup(data.decode("latin-1")):
        yield Piece(Role.FILE, file.content())


def read_xml(stream: IO[bytes]) -> Iterator[Piece]:
    """What stands before any damage is read."""
    found = _Found()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = found.start
    parser.EndElementHandler = found.end
    parser.CharacterDataHandler = found.characters
    with suppress(expat.ExpatError):
        for _ in range(MAX_XML_BYTES // _CHUNK_BYTES):
            chunk = stream.read(_CHUNK_BYTES)
            parser.Parse(chunk, not chunk)
            yield from found.taken()
            if not chunk or found.chars >= MAX_DOCUMENT_CHARS:
                break
    yield from found.taken(whole=True)
    yield from field_links("".join(found.instructions))
    for target in _SCRIPT_TARGET.findall("".join(found.script))[:MAX_DOCUMENT_LINKS]:
        yield Piece.of(Role.LINK, target)


class _Found:
    def __init__(self) -> None:
        self.chars = 0
        self.instructions: list[str] = []
        self.script: list[str] = []
        self._text: list[str] = []
        self._links: list[str] = []
        self._unseen: list[str] = []
        self._sinks: list[list[str] | None] = [None]
        """Where the characters of each open element go. None until one is known to hold text."""

    def start(self, name: str, attributes: dict[str, str]) -> None:
        tag, sink = name.rpartition(":")[2], self._sinks[-1]
        if sink is self._unseen:
            pass
        elif tag in _UNSEEN or (attributes and self._hides(tag, attributes)):
            sink = self._unseen
        elif tag in _SHOWN:
            sink = self._text
        elif tag in _INSTRUCTIONS:
            sink = self.instructions
        elif tag == "script":
            sink = self.script
        elif tag == "vanish" and attributes.get("w:val") not in _OFF:
            if len(self._sinks) > 2:  # it stands in the properties of the run that it hides
                self._sinks[-2] = self._unseen
        elif attributes:
            self._note(tag, attributes)
        self._sinks.append(sink)

    def end(self, name: str) -> None:
        self._sinks.pop()
        gap = _GAPS.get(name.rpartition(":")[2])
        if gap and self._text and self._text[-1] != gap:
            self._text.append(gap)

    def characters(self, text: str) -> None:
        sink = self._sinks[-1]
        if sink is self._text:
            self.chars += len(text.strip())
            # Line breaks between elements are only the layout of the XML.
            sink.append("" if text.isspace() and "\n" in text else text)
        elif sink is not None and sink is not self._unseen:
            sink.append(text)

    def taken(self, whole: bool = False) -> Iterator[Piece]:
        """The links and the lines that are complete, so that they outlast a limit."""
        lines, _, rest = ("".join(self._text) + "\n" * whole).rpartition("\n")
        self._text[:] = filter(None, [rest])
        if lines.strip():
            yield Piece.of(Role.TEXT, lines)
        yield from (Piece.of(Role.LINK, link) for link in self._links[:MAX_DOCUMENT_LINKS])
        self._links.clear()

    def _hides(self, tag: str, attributes: dict[str, str]) -> bool:
        if tag == "table-cell":  # numbers and dates say nothing, and would crowd out the words
            return attributes.get("office:value-type", "string") != "string"
        return attributes.get("display") == "none" or (
            "style" in attributes and _SVG_HIDDEN.search(attributes["style"]) is not None
        )

    def _note(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "a":
            self._links += (value for name, value in attributes.items() if name.endswith("href"))
        elif tag == "Relationship" and attributes.get("Type", "").endswith("/hyperlink"):
            self._links.append(attributes.get("Target", ""))
        elif tag == "fldSimple":
            self.instructions.append(f" {attributes.get('w:instr', '')} ")
        elif "table:formula" in attributes:
            self.instructions.append(f" {attributes['table:formula']} ")
        elif tag == "fldChar":
            self.instructions.append(" ")
        elif tag == "tspan" and ("y" in attributes or "dy" in attributes):
            self._text.append("\n")
