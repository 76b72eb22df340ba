"""Share the wide part's logit out among reasons, so that they add up to it."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import MAX_WORDS, RANGES, Features, buckets
from spam_model.model.passages import Passage
from spam_model.model.score import Reason
from spam_model.model.wide import Reading

MAX_WORDS_SHOWN = 12
MAX_LABELS_SHOWN = 4
PASSAGE_WORDS_SHOWN = 8
LEAST_POINTS_SHOWN = 0.02
GROUPS = {
    "style": ("STRUCTURE", "length, punctuation, markup and attachments"),
    "links": ("LINKS", "the hosts that the links go to"),
    "headers": ("HEADERS", "the sender and the form of the headers"),
    "subject": ("SUBJECT", "the words of the subject"),
    "words": ("TEXT", "the words of the text"),
}


def in_outline(reading: Reading, points_per_logit: float, base_points: float) -> list[Reason]:
    """Each piece of evidence, and one reason for each group. Nothing quotes the message."""
    evidence = reading.features.evidence
    bias, *named = reading.weights[: len(evidence) + 1].tolist()
    reasons = [Reason("BASE", base_points + bias * points_per_logit, "where every message starts")]
    for name, logit in zip(evidence, named, strict=True):
        reasons.append(Reason(name, logit * points_per_logit, EVIDENCE[name].meaning))
    blocks = reading.blocks
    logits = blocks | {"style": blocks["style"] + blocks["structure"], "words": reading.body_logit}
    for block, (name, meaning) in GROUPS.items():
        if logit := logits[block]:
            reasons.append(Reason(name, logit * points_per_logit, meaning))
    return reasons


def in_detail(reading: Reading, points_per_logit: float, base_points: float) -> list[Reason]:
    """The outline, with the words and labels that weigh most taken out of their groups."""
    shares = _shares(reading)
    blocks = {name: block for block, (name, _) in GROUPS.items()}
    reasons = []
    for group in in_outline(reading, points_per_logit, base_points):
        if group.name not in blocks:
            reasons.append(group)
            continue
        most = MAX_WORDS_SHOWN if group.name == "TEXT" else MAX_LABELS_SHOWN
        heaviest = sorted(shares[blocks[group.name]].items(), key=lambda item: -abs(item[1]))
        shown = [Reason(group.name, t * points_per_logit, what) for what, t in heaviest[:most]]
        shown = [reason for reason in shown if abs(reason.points) >= LEAST_POINTS_SHOWN]
        rest = group.points - sum(reason.points for reason in shown)
        reasons += [*shown, Reason(group.name, rest, "the rest" if shown else group.detail)]
    return reasons


def word_points(reading: Reading, points_per_logit: float) -> dict[str, dict[str, float]]:
    """Under "subject" and "words", what each word adds, as `Tokens.spell` writes it."""
    shares = _shares(reading)
    return {
        group: {quoted[1:-1]: logit * points_per_logit for quoted, logit in shares[group].items()}
        for group in ("subject", "words")
    }


def of_passage(features: Features, passage: Passage, points: float, quote: bool) -> Reason:
    detail = "a passage that reads as spam is buried in other text"
    if quote:
        words = features.tokens.spell(passage.first + PASSAGE_WORDS_SHOWN)[passage.first :]
        detail += f': "{" ".join(words)} ..."'
    return Reason("PASSAGE", points, detail)


def _shares(reading: Reading) -> dict[str, dict[str, float]]:
    """For each group, the logit of each word or label. A word has its pairs and 4-grams too."""
    view = reading.features
    hashes = dict(zip(RANGES, view.hashes(), strict=True))
    words = [f'"{word}"' for word in view.tokens.spell(MAX_WORDS + 1)]
    subject = words[: view.subject_words]
    gram_middles = np.arange(len(hashes["grams"])) + 1
    gram_words = view.tokens.starts[: len(words)].searchsorted(gram_middles, "right") - 1
    labels = {block: lines.split("\n") for block, lines in view.labels().items()}
    owners = [
        ("style", "structure", labels.pop("structure")),
        *((block, block, names) for block, names in labels.items()),
        ("subject", "subject", subject + subject[1:]),
        ("words", "words", words),
        ("words", "pairs", words[1:]),
        ("words", "grams", [words[word] for word in gram_words.clip(0)] if words else []),
    ]
    shares: dict[str, dict[str, float]] = {group: defaultdict(float) for group in GROUPS}
    for group, block, names in owners:
        for name, term in zip(names, _terms(reading, block, hashes[block]), strict=False):
            shares[group][name] += term
    return shares


def _terms(reading: Reading, block: str, hashes: NDArray[np.uint32]) -> list[float]:
    """The logit of each feature, shared evenly among its occurrences."""
    places = reading.filled.indices.searchsorted(buckets(block, hashes))
    scale = reading.filled.scales[list(RANGES).index(block)]
    return (scale * reading.weights[places] / np.bincount(places)[places]).tolist()
