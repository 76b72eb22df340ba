"""A zip file: an Office or OpenDocument file, or else an archive of files that have names."""

import encodings.cp437  # noqa: F401  the names are in this
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import islice
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from spam_model.reading.documents.formats.xml_text import read_xml
from spam_model.reading.documents.kinds import OPENING_BYTES, Kind, kind_of, suffix_of
from spam_model.reading.documents.pieces import MAX_DOCUMENT_CHARS, MAX_FILE_BYTES, Piece, Role

MAX_NAMES = 200
"""The first of each suffix comes first, so that no crowd of harmless files hides a program."""
MAX_MEMBERS = 8
"""So many documents of an archive are opened, and so many pictures of a document."""
MAX_XML_FILES = 60
FEW_FILES = 10
"""Among more, a web page or a script is part of a site or of source code, and is not named."""

_WEB_SUFFIXES = ("htm", "html", "xhtml", "svg", "js")
_MAIN_PARTS = re.compile(r"(?:word|xl|ppt)/(?:document|workbook|presentation)\d*\.xml|content\.xml")
_MANIFESTS = ("[content_types].xml", "meta-inf/manifest.xml")
# In the order in which they are read: the links, the text, and what stands around it.
_READ_PARTS = tuple(map(re.compile, (
    r"(?:word|xl/worksheets|xl/drawings|ppt/slides)/_rels/[^/]+\.rels",
    r"(?:word/document\d*|xl/sharedstrings|ppt/slides/[^/]+|content)\.xml",
    r"(?:word/(?:header|footer|footnotes)\d*|xl/drawings/[^/]+|xl/worksheets/sheet1)\.xml",
)))  # fmt: skip
_OWN_PARTS = re.compile(
    r"(?!.+\.(?:exe|scr|com|pif|bat|cmd|jse?|vb[se]|wsf|hta|lnk|msi|ps1|cpl|iso|img|vhd)[. ]*$)"
    r".+/.+|.+\.(?:xml|rdf)|mimetype|layout-cache"
)
_MAIN_RELATION = re.compile(rb"""<[^<>]*?/officeDocument["'][^<>]*+>""")
_RELATION_TARGET = re.compile(rb"""\sTarget\s*=\s*["'](?:\.?/)?([^"']+)""")
# What stands before each file: how it is packed, its packed size, and the lengths of two fields.
_LOCAL_HEADER = struct.Struct("<8xH8xI4xHH")
_PICTURES = re.compile(r"(?:\w+/)?(?:media|pictures)/.+")
_UNREADABLE = (BadZipFile, RuntimeError, EOFError, zlib.error)  # also encrypted, or packed oddly


def read(data: bytes) -> Iterator[Piece]:
    try:
        archive = ZipFile(BytesIO(data))
    except BadZipFile:
        archive = _repaired(data)
    listed = (each for each in archive.infolist() if not each.is_dir())
    files = {each.filename.lower().replace("\\", "/"): each for each in listed}
    if "[content_types].xml" in files and not any(map(_MAIN_PARTS.fullmatch, files)):
        files |= _renamed_main_part(archive, files)
    if any(map(files.__contains__, _MANIFESTS)) and any(map(_MAIN_PARTS.fullmatch, files)):
        # It may be an archive in disguise, so what is no part of a document is named.
        yield from _names([each for name, each in files.items() if not _OWN_PARTS.fullmatch(name)])
        yield from _document(archive, files)
        pictures = [each for name, each in files.items() if _PICTURES.fullmatch(name)]
        yield from _members(archive, pictures, pictures=True)
    else:
        shown = [each for name, each in files.items() if not name.startswith("__macosx/")]
        yield from _names(shown)
        yield from _members(archive, shown, pictures=False)


def _repaired(data: bytes) -> ZipFile:
    """Office offers to repair a file that has lost its directory, and phishing counts on that."""
    archive, room = ZipFile(BytesIO(), "w"), MAX_FILE_BYTES
    for found in islice(re.finditer(rb"PK\x03\x04", data), MAX_NAMES):
        with suppress(struct.error, zlib.error):
            method, size, name_bytes, extra_bytes = _LOCAL_HEADER.unpack_from(data, found.start())
            at = found.start() + _LOCAL_HEADER.size
            name = data[at : at + name_bytes].decode(errors="replace")
            packed = memoryview(data)[at + name_bytes + extra_bytes :]
            if method == ZIP_DEFLATED:
                content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, room)
            else:
                content = bytes(packed[: min(size, room)])
            if packed and name and name not in archive.NameToInfo:
                archive.writestr(ZipInfo(name), content)
            if not (room := room - len(content)):
                break
    return archive


def _renamed_main_part(archive: ZipFile, files: dict[str, ZipInfo]) -> dict[str, ZipInfo]:
    """It and its links, under Word's usual names. A relationship may give it any other."""
    with suppress(KeyError, *_UNREADABLE), archive.open(files["_rels/.rels"]) as stream:
        relation = _MAIN_RELATION.search(stream.read(1 << 16))
        if target := relation and _RELATION_TARGET.search(relation[0]):
            folder, slash, name = target[1].decode(errors="replace").lower().rpartition("/")
            usual = {
                "word/document.xml": f"{folder}{slash}{name}",
                "word/_rels/document.xml.rels": f"{folder}{slash}_rels/{name}.rels",
            }
            return {new: files[old] for new, old in usual.items() if old in files}
    return {}


def _document(archive: ZipFile, files: dict[str, ZipInfo]) -> Iterator[Piece]:
    names = sorted(files, key=lambda name: (len(name), name))  # slide 2 before slide 10
    chars = 0
    for pattern in _READ_PARTS:
        for name in [*filter(pattern.fullmatch, names)][: MAX_XML_FILES // len(_READ_PARTS)]:
            with suppress(*_UNREADABLE), archive.open(files[name]) as stream:
                for piece in read_xml(stream):
                    chars += len(piece.text) * (piece.role == Role.TEXT)
                    yield piece
            if chars >= MAX_DOCUMENT_CHARS:
                return


def _names(files: list[ZipInfo]) -> Iterator[Piece]:
    """They can be read even if the files are encrypted."""
    names = [each.filename.rpartition("/")[2].rstrip(". ") for each in files]
    if len(names) > FEW_FILES:
        names = [name for name in names if suffix_of(name) not in _WEB_SUFFIXES]
    one_of_each = {suffix_of(name) if "." in name else "": name for name in reversed(names)}
    for name in [*dict.fromkeys((*reversed(one_of_each.values()), *names))][:MAX_NAMES]:
        yield Piece.of(Role.NAME, name)


def _members(archive: ZipFile, files: list[ZipInfo], pictures: bool) -> Iterator[Piece]:
    """Either the pictures or the documents. No more is unpacked than a file's entry declares."""
    room, count = MAX_FILE_BYTES, 0
    for file in files[:MAX_NAMES]:
        if file.file_size > room:
            continue
        with suppress(*_UNREADABLE), archive.open(file) as stream:
            opening = stream.read(OPENING_BYTES)
            kind = kind_of(opening, file.filename)
            if kind and (kind is Kind.PICTURE) == pictures:
                yield Piece(Role.FILE, opening + stream.read(file.file_size), file.filename)
                room, count = room - file.file_size, count + 1
        if count == MAX_MEMBERS:
            return
