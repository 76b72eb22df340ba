"""The text, links and QR codes of a PDF, through PDFium. Its build has no JavaScript."""

import ctypes
import encodings.utf_16_le  # noqa: F401  PDFium gives its text in this
import re
from collections.abc import Iterator
from contextlib import suppress

import pypdfium2
from pypdfium2 import raw as pdfium

from spam_model.reading.documents.formats.qr import codes_in
from spam_model.reading.documents.pieces import MAX_DOCUMENT_CHARS, MAX_DOCUMENT_LINKS, Piece, Role

MAX_PAGES = 10
MAX_DRAWN_PAGES = 2
"""A code may be a picture, shapes or letters of a font. Only drawing the page finds them all."""
DRAWN_PIXELS = 2_000_000
"""About 150 to the inch on A4."""

# PDFium puts one of these where it has joined a word that was hyphenated at a line's end.
_JOINS = dict.fromkeys((0x02, 0xFFFE))
_NO_LETTER = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")


def read(data: bytes) -> Iterator[Piece]:
    document = pypdfium2.PdfDocument(data)
    pages = []
    chars = 0
    for number in range(min(len(document), MAX_PAGES)):
        with suppress(pypdfium2.PdfiumError):
            pages.append(page := document[number])
            yield from _links(document, page)
            text = _text(page)
            yield Piece.of(Role.TEXT, text)
            if (chars := chars + len(text)) >= MAX_DOCUMENT_CHARS:
                break
    for page in pages[:MAX_DRAWN_PAGES]:
        width, height = page.get_size()
        bitmap = page.render(scale=(DRAWN_PIXELS / (width * height)) ** 0.5, grayscale=True)
        pixels = memoryview(bitmap.buffer).cast("B")
        yield from codes_in(pixels, bitmap.width, bitmap.height, bitmap.stride)


def _text(page: pypdfium2.PdfPage) -> str:
    """Only what lies on the page. A font that names no characters gives noise, which is dropped."""
    text = page.get_textpage().get_text_bounded()[:MAX_DOCUMENT_CHARS].translate(_JOINS)
    kept, dropped = _NO_LETTER.subn(" ", text)
    return "" if 5 * dropped > len(text) else kept


def _links(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[Piece]:
    position, link = ctypes.c_int(0), pdfium.FPDF_LINK()
    for _ in range(10 * MAX_DOCUMENT_LINKS):  # most may lead to other pages
        if not pdfium.FPDFLink_Enumerate(page, position, link):
            return
        action = pdfium.FPDFLink_GetAction(link)
        if size := pdfium.FPDFAction_GetURIPath(document, action, None, 0):
            target = ctypes.create_string_buffer(size)
            pdfium.FPDFAction_GetURIPath(document, action, target, size)
            yield Piece(Role.LINK, target.value)
