"""A web page or a plain text that is not labelled as one, and is opened for its suffix.

Word and Excel open either if it has one of theirs.
"""

import re
from collections.abc import Iterator

from spam_model.reading.budget import Budget
from spam_model.reading.charsets import decode_text
from spam_model.reading.documents.formats import code_pages  # noqa: F401  for decode_text
from spam_model.reading.documents.pieces import MAX_DOCUMENT_CHARS, MAX_DOCUMENT_LINKS, Piece, Role
from spam_model.reading.html.text import read_html

MAX_BYTES = 1 << 20

_MARKUP = re.compile(r"\A\s*+<|<(?:html|body|div|p|br|a)[\s/>]", re.I)


def read(data: bytes) -> Iterator[Piece]:
    text = decode_text(data[:MAX_BYTES])
    if "\0" in text:
        return
    if _MARKUP.search(text):
        page = read_html(text, Budget())
        yield from (Piece.of(Role.LINK, link) for link in page.links[:MAX_DOCUMENT_LINKS])
        text = page.text
    yield Piece.of(Role.TEXT, text[:MAX_DOCUMENT_CHARS])
