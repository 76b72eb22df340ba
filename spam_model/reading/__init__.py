"""From a message's bytes to what its reader sees.

Nothing here raises on bad input or refuses a message: the limits only bound what is read.
"""

from spam_model.reading.mail import Mail
from spam_model.reading.message import (
    Reading,
    kept_enclosed,
    read_kept,
    read_mail,
    read_roughly,
    read_text,
    read_unopened,
)

__all__ = [
    "Mail",
    "Reading",
    "kept_enclosed",
    "read_kept",
    "read_mail",
    "read_roughly",
    "read_text",
    "read_unopened",
]
