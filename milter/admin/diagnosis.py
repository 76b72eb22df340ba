"""What `postsift doctor` reports."""

from enum import StrEnum
from typing import NamedTuple

RUN_AS_ROOT = "Run doctor as root or as the daemon's user."


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "FAILED"


class Diagnosis(NamedTuple):
    level: Level
    subject: str
    text: str
    """Unless all is well: the cause, then the fix."""
