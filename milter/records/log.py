"""The daemon's log: lines of text or JSON on standard error. Writing never raises or waits.

Whatever a peer sent stays inside its own field of its own line.
"""

import json
import logging
import re
import time
from functools import lru_cache
from typing import Any, Self

from milter.records.log_outlet import LogOutlet

MAX_FIELD_CHARS = 256
_SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}
_NEEDS_QUOTES = re.compile(r"[^!#-<>-\[\]-~]")


class LogLines(logging.Handler):
    def __init__(self, log_format: str, outlet: LogOutlet) -> None:
        super().__init__()
        self.as_json = log_format == "json"
        self.outlet = outlet

    def install(self) -> Self:
        """Become the destination of the `logging` module."""
        logging.basicConfig(handlers=[self], format="%(message)s", force=True)
        logging.captureWarnings(True)
        logging.getLogger("milter").setLevel(logging.INFO)
        return self

    def emit(self, record: logging.LogRecord) -> None:
        level, text = record.levelname.lower(), self.format(record)
        if self.as_json:
            self.write_json({"level": level, "message": text})
        else:
            text = text if text.isprintable() else repr(text)[1:-1]
            self.write_text(text if level == "info" else f"{level}: {text}", level)

    def write_json(self, fields: dict[str, Any]) -> None:
        self._write(json.dumps({"time": _timestamp(int(time.time())), **fields}) + "\n")

    def write_text(self, text: str, level: str = "info") -> None:
        # journald stamps each line itself, and reads a priority from its start.
        if self.outlet.is_journald:
            self._write(f"<{_SYSLOG_PRIORITIES[level]}>{text}\n")
        else:
            self._write(f"{_timestamp(int(time.time()))} {text}\n")

    def _write(self, line: str) -> None:
        self.outlet.write(line.encode(errors="replace"))


def quoted(value: str) -> str:
    """The value of a key=value pair."""
    value = value[:MAX_FIELD_CHARS]
    return json.dumps(value) if _NEEDS_QUOTES.search(value) else value or '""'


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
