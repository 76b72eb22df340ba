"""Opens the files of one message, within limits that they share.

An honest file may be large, damaged or encrypted, so no limit here is held against the message.
Nor is any disguise: text taken from a page is full of stray spaces, ligatures and odd glyphs.
"""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import islice

from spam_model.reading.disguises.cleaning import clean_line, clean_text
from spam_model.reading.documents.files import File
from spam_model.reading.documents.kinds import WRAPPERS, Kind, kind_of, suffix_of
from spam_model.reading.documents.pieces import (
    MAX_DOCUMENT_CHARS,
    MAX_DOCUMENT_LINKS,
    MAX_FILE_BYTES,
    SEARCHED,
    Piece,
    Role,
    unpacked,
)
from spam_model.reading.documents.process import DOCUMENT_PROCESS
from spam_model.reading.links import web_target
from spam_model.reading.mail import Enclosed, Page

MAX_DOCUMENTS = 20
MAX_PICTURES = 12
MAX_DEPTH = 3
"""So many files may lie around one that is opened."""
MAX_OPENED_BYTES = 40 << 20
"""Of all the files, as they are encoded."""
MAX_ENCLOSED_CHARS = 32_000
MAX_FILE_SECONDS = 0.5
MAX_MESSAGE_SECONDS = 1.0
"""Both are CPU time, so that a busy machine reads the same."""
REMEMBERED_PICTURES = 10_000

_MAX_PIECES = 10_000
_WRAPPER_SUFFIXES = ("dat", "tnef", "p7m")
_WEB_ADDRESS = re.compile(r"\s*(?:https?:|www\.)", re.I)
# A phone also opens a host with a path and no scheme, and what follows these labels.
_CODED_ADDRESS = re.compile(
    r"\s*+(?:URL(?:TO)?:)?(?:((?:https?:|www\.)\S++)|((?:[\w-]++\.){1,9}[a-z]{2,24}/\S*+))\s*", re.I
)

_plain_pictures: set[bytes] = set()
"""The digests of pictures that hold no code. Most are logos, which come with every message."""

EntityReader = Callable[[bytes], tuple[list[Page], list[tuple[str, str]], list[File]]]


def open_files(files: list[File], read_entity: EntityReader) -> Enclosed:
    """`read_entity` reads what a wrapper holds, as any part of the message is read."""
    opener = _Opener(read_entity)
    waiting = files.copy()
    while waiting and opener.has_time:
        file = min(waiting, key=_turn)
        waiting = [other for other in waiting if other is not file] + opener.open(file)
    return opener.enclosed


def _turn(file: File) -> tuple[bool, bool]:
    """The message's own text comes first, and pictures, which seldom hold a code, come last."""
    return file.kind not in WRAPPERS, file.kind is Kind.PICTURE


class _Opener:
    def __init__(self, read_entity: EntityReader) -> None:
        self.enclosed = Enclosed()
        self._read_entity = read_entity
        self._cpu_seconds = MAX_MESSAGE_SECONDS
        self._bytes = MAX_OPENED_BYTES
        self._chars = MAX_ENCLOSED_CHARS
        self._documents = MAX_DOCUMENTS
        self._pictures = MAX_PICTURES
        self._seen: set[bytes] = set()

    @property
    def has_time(self) -> bool:
        return self._cpu_seconds > 0.001

    def open(self, file: File) -> list[File]:
        """Add what it shows, and return the files within it."""
        pieces = self._pieces(file)
        page = self._page(pieces)
        pages = [page] if page.text or page.links else []
        inner: list[File] = []
        for piece in pieces:
            if piece.role == Role.NAME:
                self.enclosed.names.append((clean_line(piece.text, set()), file.listed_as[1]))
            elif piece.role == Role.FILE and (kind := kind_of(piece.data, piece.name)):
                inner.append(File(kind, piece.data, listed_as=file.listed_as))
            elif piece.role == Role.ENTITY:
                shown, listed, attached = self._read_entity(piece.data)
                self.enclosed.names += listed
                pages += shown
                inner += attached
        if file.kind not in WRAPPERS:
            self.enclosed.documents += pages
        elif any(piece.role != Role.FILE for piece in pieces):
            self.enclosed.bodies += pages
            # Under another suffix, such as a program's, the recipient sees it as a file too.
            name = file.listed_as[0]
            if "." not in name or suffix_of(name) in _WRAPPER_SUFFIXES:
                self.enclosed.wrappers.append(file.listed_as)
        return [each._replace(depth=file.depth + 1) for each in inner if file.depth < MAX_DEPTH]

    def _pieces(self, file: File) -> list[Piece]:
        is_picture = file.kind is Kind.PICTURE
        if len(file.source) > self._bytes or not (
            self._pictures if is_picture else self._documents
        ):
            return []
        self._bytes -= len(file.source)
        # Under another encoding, the same bytes are another file.
        digest = sha256(sha256(file.source).digest() + ascii(file.encoding).encode()).digest()
        if digest in self._seen:
            return []
        self._seen.add(digest)
        if is_picture and digest in _plain_pictures:
            self._pictures -= 1
            return []
        if not 0 < len(data := file.content()) <= MAX_FILE_BYTES:
            return []
        self._pictures -= is_picture
        self._documents -= not is_picture
        cpu_seconds = min(MAX_FILE_SECONDS, self._cpu_seconds)
        answer = DOCUMENT_PROCESS.open(file.kind, data, cpu_seconds)
        if answer is None:
            self._cpu_seconds = 0  # or each further file would wait as long
            return []
        self._cpu_seconds -= answer.cpu_seconds
        if is_picture and answer.pieces == SEARCHED.packed():
            if len(_plain_pictures) >= REMEMBERED_PICTURES:
                _plain_pictures.clear()
            _plain_pictures.add(digest)
        return list(islice(unpacked(answer.pieces), _MAX_PIECES))

    def _page(self, pieces: list[Piece]) -> Page:
        def texts(role: Role) -> Iterable[str]:
            return (piece.text for piece in pieces if piece.role == role)

        # A long file leaves room for those after it.
        room = min(MAX_DOCUMENT_CHARS, self._chars // 2)
        text = clean_text("\n".join(texts(Role.TEXT))[: 2 * room], set())[:room]
        self._chars -= len(text)
        # To the reader a code is an address that is written out, so it becomes one.
        codes = filter(None, map(_CODED_ADDRESS.fullmatch, dict.fromkeys(texts(Role.CODE))))
        written = [web_target(code[1] or f"//{code[2]}", None) for code in codes]
        links = dict.fromkeys(filter(_WEB_ADDRESS.match, texts(Role.LINK)))
        targets = [web_target(link, None) for link in islice(links, MAX_DOCUMENT_LINKS)]
        lines = filter(None, (text, *written[:MAX_DOCUMENT_LINKS]))
        return Page("\n".join(lines), list(filter(None, targets)))
