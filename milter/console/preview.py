"""A message as the console shows it: as the filter read it, and as nothing but text."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spam_model.features.tokens import LINK, LINK_WORD, MAX_CHARACTERS, tokenize
from spam_model.model.explanations import LEAST_POINTS_SHOWN
from spam_model.reading.mail import Mail

MAX_TEXT_CHARACTERS = 20_000
MAX_LINK_CHARACTERS = 300
MAX_ITEMS = 30
MAX_MARKED_WORDS = 25
LEAST_SHARE = 0.15
STRONG_SHARE = 0.45
"""Both are of the heaviest word's points."""


class Preview(NamedTuple):
    author_name: str
    subject: str
    text: str
    is_cut: bool
    links: list[str]
    attachments: list[str]


class Piece(NamedTuple):
    text: str
    points: float = 0.0
    """What this word adds to the score, all its occurrences together."""
    is_strong: bool = False


def preview(mail: Mail) -> Preview:
    links = list(dict.fromkeys(mail.links))[:MAX_ITEMS]
    return Preview(
        mail.author_name,
        mail.subject,
        mail.text[:MAX_TEXT_CHARACTERS].strip(),
        len(mail.text) > MAX_TEXT_CHARACTERS,
        [link[:MAX_LINK_CHARACTERS] for link in links],
        [name or kind for name, kind in mail.attachments[:MAX_ITEMS]],
    )


def marked(text: str, points: Mapping[str, float]) -> Iterator[Piece]:
    """All of the text, in which each word that moved the score is a piece of its own."""
    # The model reads any link as one word. Here that word is given the link's length.
    folded = LINK.sub(lambda link: "x" * len(link[0]), text)
    links = {link.start() for link in LINK.finditer(text)}
    heaviest = sorted(map(abs, points.values()), reverse=True)[:MAX_MARKED_WORDS] or [0]
    least, done = max(heaviest[-1], LEAST_SHARE * heaviest[0], LEAST_POINTS_SHOWN), 0
    for start, end in tokenize(folded).spans(MAX_CHARACTERS):
        moved = points.get(LINK_WORD if start in links else text[start:end].lower(), 0.0)
        if abs(moved) >= least:
            yield Piece(text[done:start])
            yield Piece(text[start:end], moved, abs(moved) >= STRONG_SHARE * heaviest[0])
            done = end
    yield Piece(text[done:])
