"""The old forms of Word, Excel and PowerPoint, which share one container ([MS-CFB])."""

import re
import struct
from collections.abc import Iterator
from io import BytesIO, StringIO
from itertools import islice, pairwise

import olefile
import xlrd

from spam_model.reading.documents.formats import code_pages  # noqa: F401  a workbook names one
from spam_model.reading.documents.formats.fields import field_links
from spam_model.reading.documents.kinds import kind_of
from spam_model.reading.documents.pieces import MAX_DOCUMENT_CHARS, MAX_DOCUMENT_LINKS, Piece, Role

MAX_SHEETS = 10
MAX_PICTURES = 4

# [MS-DOC], 2.5: where the file's first block keeps its flags, and the place of the piece table.
_FLAGS, _PIECE_TABLE = 0x0A, 0x1A2
_ENCRYPTED, _SECOND_TABLE = 0x0100, 0x0200
_ONE_BYTE_EACH = 1 << 30
_FIELD_INSTRUCTION = re.compile("\x13[^\x13\x14\x15]*+")
_WORD_MARKS = str.maketrans("\x07\x1e", "\n-")  # the end of a cell, and a hyphen
# [MS-PPT], 2.13.24: the types of record.
_MASTER, _NOTES, _WIDE_TEXT, _NARROW_TEXT, _STRING = 0x03F8, 0x03F0, 0x0FA0, 0x0FA8, 0x0FBA
_PICTURE_START = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xe0\xe1\xdb]")
_PICTURE_BYTES = 1 << 20


def read(data: bytes) -> Iterator[Piece]:
    container = olefile.OleFileIO(BytesIO(data))

    def stream(name: str) -> bytes:
        return container.openstream(name).read() if container.exists(name) else b""

    if document := stream("WordDocument"):
        (flags,) = struct.unpack_from("<H", document, _FLAGS)
        if not flags & _ENCRYPTED:
            text = _word_text(document, stream("1Table" if flags & _SECOND_TABLE else "0Table"))
            yield from field_links(text)
            yield Piece.of(Role.TEXT, _FIELD_INSTRUCTION.sub("", text).translate(_WORD_MARKS))
            yield from _pictures(stream("Data") + document)
    elif slides := stream("PowerPoint Document"):
        if not container.exists("EncryptedSummary"):
            yield from _slides(slides)
            yield from _pictures(stream("Pictures"))
    elif workbook := stream("Workbook") or stream("Book"):
        yield from _sheets(workbook)


def _word_text(document: bytes, table: bytes) -> str:
    """The text lies in pieces, which a table puts in order ([MS-DOC], 2.4.1)."""
    (at,) = struct.unpack_from("<I", document, _PIECE_TABLE)
    while table[at] == 1:  # formatting
        at += 3 + struct.unpack_from("<H", table, at + 1)[0]
    count = (struct.unpack_from("<I", table, at + 1)[0] - 4) // 12
    edges = struct.unpack_from(f"<{count + 1}I", table, at + 5)
    places = struct.iter_unpack("<2xI2x", table[at + 9 + 4 * count :][: 8 * count])
    pieces = []
    room = 2 * MAX_DOCUMENT_CHARS
    for (start, end), (place,) in zip(pairwise(edges), places, strict=False):
        chars = max(0, min(end - start, room))
        if place & _ONE_BYTE_EACH:
            place = (place - _ONE_BYTE_EACH) // 2
            pieces.append(document[place : place + chars].decode("cp1252", "replace"))
        else:
            pieces.append(document[place : place + 2 * chars].decode("utf_16_le", "replace"))
        room -= chars
    return "".join(pieces)


def _slides(records: bytes) -> Iterator[Piece]:
    at = chars = 0
    while at + 8 <= len(records) and chars < MAX_DOCUMENT_CHARS:
        version, kind, length = struct.unpack_from("<HHI", records, at)
        at += 8
        if version & 0xF == 0xF and kind not in (_MASTER, _NOTES):
            continue  # a container, whose records follow
        if kind in (_WIDE_TEXT, _NARROW_TEXT, _STRING):
            codec = "latin_1" if kind == _NARROW_TEXT else "utf_16_le"
            text = records[at : at + length].decode(codec, "replace")
            # Of the strings, only those that are web addresses are kept.
            yield Piece.of(Role.LINK if kind == _STRING else Role.TEXT, text)
            chars += len(text)
        at += length


def _sheets(workbook: bytes) -> Iterator[Piece]:
    book = xlrd.open_workbook(
        file_contents=workbook, logfile=StringIO(), on_demand=True, ragged_rows=True
    )
    chars = 0
    for number in range(min(book.nsheets, MAX_SHEETS)):
        sheet = book.sheet_by_index(number)
        if sheet.visibility:  # 0 is visible
            continue
        for link in sheet.hyperlink_list[:MAX_DOCUMENT_LINKS]:
            if link.type == "url":
                yield Piece.of(Role.LINK, link.url_or_path)
        cells = (cell for row in range(sheet.nrows) for cell in sheet.row_values(row))
        text = "\n".join(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))
        yield Piece.of(Role.TEXT, text[:MAX_DOCUMENT_CHARS])
        if (chars := chars + len(text)) >= MAX_DOCUMENT_CHARS:
            return


def _pictures(stream: bytes) -> Iterator[Piece]:
    """They are stored whole, and a decoder stops at a picture's end by itself."""
    found = (
        stream[m.start() : m.start() + _PICTURE_BYTES] for m in _PICTURE_START.finditer(stream)
    )
    for picture in islice(filter(kind_of, found), MAX_PICTURES):
        yield Piece(Role.FILE, picture)
