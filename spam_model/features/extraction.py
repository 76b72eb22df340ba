"""From a read message to the sparse vector that the wide part scores.

Training, learning and serving all come through here. The vector is made of blocks, each with its
own range of buckets. A feature counts once however often it occurs, and each block is scaled by
its size, so that a long text does not drown the headers. The order of BLOCKS is part of the model
format: add at the end.
"""

from dataclasses import dataclass, replace
from itertools import accumulate
from math import sqrt
from operator import add, sub, truediv
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.addressing.domains import url_host
from spam_model.features.evidence import EVIDENCE, MAX_LINKS, find_evidence
from spam_model.features.labels import (
    hash_labels,
    header_labels,
    link_labels,
    structure_labels,
    style_labels,
)
from spam_model.features.list_marks import without_list_marks
from spam_model.features.structure import number_labels
from spam_model.features.tokens import Hashes, Tokens, fold_links, tokenize
from spam_model.findings import Findings
from spam_model.reading.mail import Mail

MAX_WORDS = 1000
MAX_SUBJECT_CHARACTERS = 200
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


class Block(NamedTuple):
    name: str
    bits: int
    gain: float
    damping: float
    """Added to the count of features before scaling, so that a few of them cannot shout."""
    hashed: bool = True
    """Otherwise each feature is the number of its bucket."""


BLOCKS = (
    Block("evidence", 7, 1.0, 0, hashed=False),
    Block("style", 12, 0.5, 10),
    Block("links", 16, 0.5, 6),
    Block("headers", 17, 1.0, 10),
    Block("subject", 17, 0.5, 10),
    Block("words", 18, 1.0, 10),
    Block("pairs", 18, 1.0, 10),
    Block("grams", 18, 1.0, 40),
    Block("structure", 9, 0.5, 17, hashed=False),
)
EDGES = np.array([0, *accumulate(1 << block.bits for block in BLOCKS)], np.uint32)
_STARTS = EDGES[:-1]
_SHIFTS = np.array([32 - block.bits if block.hashed else 0 for block in BLOCKS], np.uint32)
_GAINS, _DAMPINGS = [b.gain for b in BLOCKS], [b.damping for b in BLOCKS]
BUCKETS = int(EDGES[-1])
RANGES = {b.name: slice(int(EDGES[i]), int(EDGES[i + 1])) for i, b in enumerate(BLOCKS)}
_PLACES = {block.name: (_SHIFTS[i, ...], EDGES[i, ...]) for i, block in enumerate(BLOCKS)}
BIAS = 0
"""The bucket that every message has. Named evidence follows it."""
EVIDENCE_BUCKETS = {name: bucket for bucket, name in enumerate(EVIDENCE, BIAS + 1)}


class Vector(NamedTuple):
    indices: NDArray[np.uint32]
    """Buckets in rising order, each once."""
    values: NDArray[np.float32]


class Filled(NamedTuple):
    """The buckets that a message fills. A `Vector` spells out what this holds for each block."""

    indices: NDArray[np.uint32]
    starts: list[int]
    """Where each block begins among those."""
    counts: list[int]
    scales: list[float]
    """The value of each of a block's buckets."""

    def vector(self) -> Vector:
        return Vector(self.indices, np.array(self.scales, np.float32).repeat(self.counts))


@dataclass(slots=True)
class Features:
    tokens: Tokens
    """The subject, then the text."""
    subject_words: int
    """How many of the words belong to the subject."""
    evidence: list[str]
    """In the order of their buckets."""
    structure: str
    """This and the next two hold one label a line."""
    links: str
    headers: str
    header_hashes: Hashes
    gtube: bool
    findings: Findings = ()
    """Those that have a weight are among the evidence too."""
    other_form: "Features | None" = None
    """Those of `Mail.other_form`."""
    structure_in_style: bool = False
    """Hash the structure labels into the style block, where a model of format 1 learned them."""

    def labels(self) -> dict[str, str]:
        """The labels of each block that is made of them."""
        text, body = self.tokens.text, self._offset(self.subject_words)
        style = style_labels(text[:body], text[body:])
        structure = self.structure
        if self.structure_in_style:
            style, structure = structure + style, ""
        return {
            "style": style,
            "links": self.links,
            "headers": self.headers,
            "structure": structure,
        }

    def hashes(self) -> list[Hashes]:
        """The features of each block, in the order of BLOCKS."""
        words, pairs = self.tokens.words, self.tokens.pairs
        subject, labels = self.subject_words, self.labels()
        return [
            np.array([BIAS, *map(EVIDENCE_BUCKETS.__getitem__, self.evidence)], np.uint32),
            hash_labels(labels["style"]),
            hash_labels(labels["links"]),
            self.header_hashes,
            np.concatenate((words[:subject], pairs[: max(0, subject - 1)])),
            words[:MAX_WORDS],
            pairs[:MAX_WORDS],
            self.tokens.grams(),
            np.array(number_labels(labels["structure"]), np.uint32),
        ]

    def vector(self) -> Vector:
        return self.filled().vector()

    def filled(self) -> Filled:
        blocks = self.hashes()
        sizes = np.array([*map(len, blocks)])
        found = np.concatenate(blocks)
        found >>= _SHIFTS.repeat(sizes)
        found += _STARTS.repeat(sizes)
        found.sort()
        first = np.empty(len(found), bool)
        first[0] = True
        np.not_equal(found[1:], found[:-1], first[1:])
        indices = found.compress(first)
        edges = indices.searchsorted(EDGES).tolist()
        counts = [*map(sub, edges[1:], edges)]
        scales = [*map(truediv, _GAINS, map(sqrt, map(add, counts, _DAMPINGS)))]
        scales[0] = 1  # each piece of evidence counts in full
        return Filled(indices, edges[:-1], counts, scales)

    def passage(self, first: int, end: int) -> "Features":
        """The same message with only the words `first` to `end` of its text."""
        text = self.tokens.text
        subject = text[: self._offset(self.subject_words)]
        return replace(
            self, tokens=tokenize(subject + text[self._offset(first) : self._offset(end)])
        )

    def _offset(self, word: int) -> int:
        starts = self.tokens.starts
        return int(starts[word]) if word < len(starts) else len(self.tokens.text)


def buckets(block: str, hashes: Hashes) -> NDArray[np.uint32]:
    """Where these features of one block lie in the table of weights."""
    shift, start = _PLACES[block]
    return (hashes >> shift) + start


def extract(mail: Mail, findings: Findings = ()) -> Features:
    subject, text = without_list_marks(mail)
    subject = fold_links(subject[:MAX_SUBJECT_CHARACTERS])
    tokens = tokenize(f"{subject}\n{fold_links(text)}")
    hosts = [url_host(link) for link in mail.links[:MAX_LINKS]]
    evidence = find_evidence(mail, hosts, findings)
    headers = header_labels(mail)
    return Features(
        tokens,
        int(tokens.starts.searchsorted(len(subject))),
        sorted(EVIDENCE.keys() & evidence, key=EVIDENCE_BUCKETS.__getitem__),
        structure_labels(mail),
        link_labels(hosts),
        headers,
        hash_labels(headers),
        gtube=GTUBE in mail.text or GTUBE in subject,
        findings=findings,
        other_form=extract(mail.other_form, findings) if mail.other_form else None,
    )
