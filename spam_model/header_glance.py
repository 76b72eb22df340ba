"""A quick, bounded look at a header, for evidence and labels. Stored models depend on it.

Nothing is decoded or parsed here. `spam_model.reading.fields` does that.
"""

import re

from spam_model.reading.mail import Mail

GLANCE_CHARACTERS = 400

_ADDRESS = re.compile(r"""[^\s<>"',;:()@]{1,64}@[^\s<>"',;:()@]+""")


def glance(mail: Mail, name: str) -> str:
    """The start of the first header of this name, in lower case, or ""."""
    values = mail.headers.get(name)
    return values[0][:GLANCE_CHARACTERS].lower() if values else ""


def address_in(mail: Mail, name: str) -> str:
    """The first thing there that looks like an address, or ""."""
    value = glance(mail, name)
    found = _ADDRESS.search(value) if "@" in value else None
    return found[0] if found else ""
