"""Times as options take them and as commands print them. Both are local."""

import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from milter.cli.options import Command
from milter.config.values import expiry

EPOCH_YEAR = 1970

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = re.compile(
    r"(\d{1,6}) ?(s|seconds?|m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.IGNORECASE | re.ASCII
)


class Moment(click.ParamType):  # type: ignore[type-arg]
    """In seconds since 1970."""

    name = "time"

    def __init__(self, *, is_future: bool = False, is_end: bool = False) -> None:
        """With `is_end`, a day stands for its last moment."""
        self._is_future = is_future
        self._is_end = is_end

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        written, now = str(value).strip(), time.time()
        if span := _SPAN.fullmatch(written):
            seconds = int(span[1]) * _UNIT_SECONDS[span[2][0].lower()]
            written_moment = now + seconds if self._is_future else now - seconds
        else:
            written_moment = self._date(written, param, ctx)
        if self._is_future and written_moment <= now:
            self.fail(f"{written!r} is past", param, ctx)
        return written_moment

    def _date(
        self, written: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        days_back = {"today": 0, "yesterday": 1}.get(written.lower())
        if days_back is not None:
            written = time.strftime("%Y-%m-%d", time.localtime(time.time() - days_back * 86400))
        try:
            return expiry(written) if self._is_end else datetime.fromisoformat(written).timestamp()
        except (ValueError, OverflowError):
            hint = "expected a span such as 2h or 7d, or 2027-01-31, or '2027-01-31 14:00'"
            self.fail(f"{hint}, not {written[:60]!r}", param, ctx)


def since_option(text: str) -> Callable[[Command], Command]:
    """For corrections. The command gets None, or seconds since 1970."""

    def seconds(_context: click.Context, _option: object, day: datetime | None) -> float | None:
        if day is None:
            return None
        return day.timestamp() if day.year >= EPOCH_YEAR else 0.0

    forms = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S"])
    return click.option("--since", type=forms, callback=seconds, metavar="DATE", help=text)


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
