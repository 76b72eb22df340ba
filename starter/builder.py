"""Fits the starter model.

The starter learns words and style, but no headers, link hosts or structure. Most of its modern
mail has made-up headers, so the evidence keeps its priors too. Its thresholds come from sources
that were left out whole, one at a time, since a random split would test each newsletter on its
own twin.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import BIAS, BUCKETS, EVIDENCE_BUCKETS, extract
from spam_model.identity import message_key
from spam_model.model.classifier import Model
from spam_model.model.file import as_stored
from spam_model.model.wide import BLATANT_LOGIT, PassageRule, Weights
from spam_model.reading import Mail, read_mail, read_text
from spam_model.reading.marks import unmarked
from spam_model.training.calibration import calibrate
from spam_model.training.candidates import Candidate, align
from spam_model.training.dataset import Example, classes_and_weights
from spam_model.training.fit import describe
from spam_model.training.held_out import HeldOut, cross_validate
from spam_model.training.labelled import ClassLabel
from spam_model.training.linear import Design, balanced, fit_wide
from spam_model.training.measures import auc_error
from spam_model.training.networks import Network
from starter.corpora import SPLITS, unpacked

WRITTEN = Path(__file__).with_name("written")
SPLIT_WEIGHT, MODERN_WEIGHT, WRITTEN_WEIGHT = 0.015, 0.25, 0.45
"""Low weights keep the fit loose, and today's mail counts for more than that of 2002."""
BIAS_LOGIT = -2.0
PASSAGES = PassageRule(least_logit=4.85, buried_logit=BLATANT_LOGIT)
"""The starter knows little of any site's wanted mail, so filler thins spam without burying it."""
DEEP_SHARE = 0.15
FLAGGED_AT_SPAM = 0.007
BLANKED_SOURCES = ("scams", "list-es", "maintenance")
"""Their publishers blanked or mangled the addresses, which must not count as evidence."""
BLANKED_EVIDENCE = ("FROM_NO_DOMAIN", "TO_NO_ADDRESS")
FROZEN_BLOCKS = ("evidence", "links", "headers", "structure")


class Starter(NamedTuple):
    model: Model
    held_out: HeldOut
    """The messages of the sources that were left out in turn."""


def build(corpora: Path, without: str | None = None) -> Starter:
    """`without` leaves one split out, for measurements on that split."""
    with unpacked(corpora) as folder:
        examples = _gather(folder, without)
    sources = np.array([label.source for label, _ in examples])
    spam, weights = classes_and_weights(examples)
    # Today's mail with its own text. The rest is only ever trained on.
    tested = sorted(set(sources.tolist()) - {"spamassassin", "enron", "written"})
    folds = np.array([tested.index(source) if source in tested else -1 for source in sources])

    design = Design([example.features for example in examples])
    bias, priors = np.zeros((2, BUCKETS), np.float32)
    bias[BIAS] = BIAS_LOGIT
    priors[list(EVIDENCE_BUCKETS.values())] = [each.prior for each in EVIDENCE.values()]

    def fit_without(unseen: NDArray[np.bool_]) -> Weights:
        return priors + fit_wide(design, spam, weights * ~unseen, bias, FROZEN_BLOCKS)

    held_out = cross_validate(examples, folds, fit_without, PASSAGES)
    known = folds >= 0
    # Patches are too easy to place a threshold by.
    modern = ((sources != "lists") | spam)[known]
    # A network for each source would take too long, so the sources go in two halves.
    halves = np.array([_half(source, tested) for source in sources])
    networks, alone = [], np.empty(known.sum())
    for half in (0, 1):
        left_out = held_out.only(halves[known] == half)
        network = Network("dense", [*compress(examples, halves != half)], seed=0, headers=False)
        network.train(left_out.as_judged())
        alone[halves[known] == half] = network.logits(left_out.views)
        networks.append(network)
    gain, offset = align(alone[modern], held_out.logits[modern])
    deep_parts = [each.export(gain, offset) for each in networks]
    models = [
        replace(model, deep=deep_parts[half], deep_share=DEEP_SHARE)
        for model, half in zip(held_out.models, halves[known].tolist(), strict=True)
    ]
    held_out = HeldOut(held_out.examples, models)
    network.catch_up(examples)

    logits, classes = held_out.logits[modern], spam[known][modern]
    even = balanced(classes, np.ones(len(classes)))
    scale = calibrate(logits, classes, even, flagged=FLAGGED_AT_SPAM)
    points = np.full(len(examples), np.nan)
    points[np.flatnonzero(known)[modern]] = held_out.points(scale)[modern]

    errors = auc_error(classes, logits), auc_error(classes, alone[modern])
    row = Candidate("dense", *errors, network.history, network.layers(), chosen=True)
    info = describe([row], spam, points, {"arch": "dense", "seed": 0})
    deep = network.export(gain, offset)
    fitted = fit_without(np.zeros(len(spam), bool))
    model = Model(fitted, PASSAGES, scale, deep, DEEP_SHARE, info, trained_evidence=0)
    return Starter(as_stored(model), held_out)


def _half(source: str, tested: list[str]) -> int:
    """The two sources of spam go in different halves."""
    if source in ("lists", "scams"):
        return int(source == "lists")
    return tested.index(source) % 2 if source in tested else -1


def _gather(corpora: Path, without: str | None) -> list[Example]:
    found = {}
    for source, mail, spam, weight in _read(corpora, without):
        features = extract(unmarked(mail, None))
        if source in BLANKED_SOURCES:
            for form in filter(None, (features, features.other_form)):
                form.evidence = [name for name in form.evidence if name not in BLANKED_EVIDENCE]
        found[message_key(mail)] = Example(ClassLabel(spam, source=source, weight=weight), features)
    return list(found.values())


def _read(corpora: Path, without: str | None) -> Iterator[tuple[str, Mail, bool, float]]:
    for split in SPLITS:
        for path in sorted(corpora.glob(f"{split}/train/*/*.eml")) if split != without else ():
            yield split, read_mail(path.read_bytes()), path.parent.name == "spam", SPLIT_WEIGHT
    for path in sorted(corpora.glob("modern/*/*/*.eml")):
        mail = read_mail(path.read_bytes().replace(b"[removed]", b""))
        yield path.parent.name, mail, path.parts[-3] == "spam", MODERN_WEIGHT
    for path in sorted(WRITTEN.glob("*.txt")):
        for message in path.read_text("utf-8").split("\n%%\n"):
            subject, _, text = message.strip().partition("\n")
            mail = replace(read_text(text), subject=subject)
            yield "written", mail, path.name.startswith("spam"), WRITTEN_WEIGHT
