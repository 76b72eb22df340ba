"""From a message's bytes to what its reader sees.

Nothing here raises on bad input or refuses a message: the limits only bound what is read.
"""

from spam_model.reading.fields import decode_header, first_address
from spam_model.reading.headers import read_headers
from spam_model.reading.mail import Mail
from spam_model.reading.message import read_mail, read_text
from spam_model.reading.mime import READ_BYTES

__all__ = [
    "READ_BYTES",
    "Mail",
    "decode_header",
    "first_address",
    "read_headers",
    "read_mail",
    "read_text",
]
