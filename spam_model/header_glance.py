"""A quick look at a header, for evidence and labels. Stored models depend on it."""

from spam_model.reading.fields import first_address
from spam_model.reading.mail import Mail

GLANCE_CHARACTERS = 400


def glance(mail: Mail, name: str) -> str:
    """The start of the first header of this name, in lower case, or ""."""
    values = mail.headers.get(name)
    return values[0][:GLANCE_CHARACTERS].lower() if values else ""


def address_in(mail: Mail, name: str) -> str:
    """The first address in the first header of this name, or ""."""
    values = mail.headers.get(name)
    return first_address(values[0])[1] if values and "@" in values[0] else ""
