"""What an opaque S/MIME signature encloses (RFC 8551, 3.5.2). The signature is not checked."""

import re
from collections.abc import Iterator

from asn1crypto.cms import ContentInfo

from spam_model.reading.documents.pieces import Piece, Role

_ENTITY = re.compile(rb"\r?\n|[!-9;-~]{1,76}:")


def read(data: bytes) -> Iterator[Piece]:
    content = ContentInfo.load(data)["content"]["encap_content_info"]["content"].native
    if isinstance(content, bytes):
        # A .p7m file may also be a signed document, with no headers.
        is_entity = _ENTITY.match(content) and not content.startswith((b"<", b"{", b"%"))
        yield Piece(Role.ENTITY if is_entity else Role.FILE, content)
