"""Word's fields, which are written alike in all its formats."""

import re
from collections.abc import Iterator
from itertools import islice

from spam_model.reading.documents.pieces import MAX_DOCUMENT_LINKS, Piece, Role

_HYPERLINK = re.compile(r'HYPERLINK[\s(]++"?+([^\s"{}]++)', re.I)


def field_links(instructions: str) -> Iterator[Piece]:
    """A spreadsheet's formula of that name is found too."""
    for found in islice(_HYPERLINK.finditer(instructions), 5 * MAX_DOCUMENT_LINKS):
        yield Piece.of(Role.LINK, found[1])
