"""Bounds on HTML, applied before it is parsed."""

from spam_model.reading.spans import both_ends


def bounded(html: str, share: int) -> str:
    return both_ends(html, 500_000 // share, "<")
