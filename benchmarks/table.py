"""The speed benchmark's rows, and their Markdown."""

from typing import NamedTuple

HEADING = "| what | postsift | against | ratio |\n|---|---|---|---|"


class Row(NamedTuple):
    what: str
    ours: str
    theirs: str
    ratio: str

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


def times(ratio: float, quality: str) -> str:
    """For example "2.50× as fast". Of some figures more is better, and of others less."""
    return f"{ratio:.{2 if ratio < 10 else 0}f}× as {quality}"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.1 else 0}f} ms"
