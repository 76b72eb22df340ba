"""Fits the starter model.

The starter learns words and the named evidence, but no headers, link hosts, style or structure,
which would only tell the corpora apart. Its thresholds come from sources that were left out whole,
since a random split would test each newsletter on its own twin.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import BIAS, BUCKETS, EVIDENCE_BUCKETS
from spam_model.model.classifier import Model
from spam_model.model.dense import Dense
from spam_model.model.embedding import Embedding
from spam_model.model.file import as_stored
from spam_model.training import dense
from spam_model.training.calibration import calibrate, passage_limit
from spam_model.training.candidates import Candidate
from spam_model.training.dataset import classes_and_weights
from spam_model.training.evidence_weights import fit_evidence
from spam_model.training.fit import describe
from spam_model.training.held_out import UNCALIBRATED, HeldOut, cross_validate
from spam_model.training.linear import Design, balanced, fit_wide
from spam_model.training.measures import auc_error
from starter.training_mail import Sample

FOLDS = 8
BIAS_LOGIT = -2.0
"""Low enough that one or two pieces of evidence do not tag a message whose text says nothing."""
SHARPNESS = 0.5
"""Low, since the words that sort these corpora best are not those that sort other mail best."""
DEEP_SHARE = 0.3
FLAGGED_AT_SPAM = 0.003
LOGITS_TO_REJECT = 6.0
"""At least. More than for a trained model, since a site has kinds of mail that no source has."""
FROZEN_BLOCKS = ("evidence", "style", "links", "headers", "structure")
SOURCE_MESSAGES = 200
"""A larger source counts as so many when the evidence is fitted."""
KIN = ("templates-", "robot-")
"""Sources with such a name resemble each other, and are left out together."""
EASY_HAM = ("list", "bounces")
"""Sources with such a name are too far from spam to place a threshold by."""

Rows = NDArray[np.bool_]


class Starter(NamedTuple):
    model: Model
    held_out: HeldOut
    """Each source under a model whose weights and thresholds were set without it."""


def build(samples: Sequence[Sample], embedding: Embedding) -> Starter:
    folds = _folds(samples)
    model, held_out, row = _fit_text(samples, folds, embedding)
    tested, folds = [*compress(samples, folds >= 0)], folds[folds >= 0]
    text_logits = held_out.logits

    def finish(unfinished: Model, seen: Rows) -> Model:
        """With the evidence and the thresholds that the held-out scores of `seen` give."""
        weights = _evidence_weights([*compress(tested, seen)], text_logits[seen])
        weighed = {
            m: replace(m, weights=m.weights + weights) for m in {*held_out.models, unfinished}
        }
        scored = HeldOut(held_out.examples, [weighed[each] for each in held_out.models])
        return _calibrated(weighed[unfinished], scored.only(seen))

    by_fold = dict(zip(folds.tolist(), held_out.models, strict=True))
    finished = {fold: finish(each, folds != fold) for fold, each in by_fold.items()}
    model = finish(model, folds >= 0)
    held_out = HeldOut(held_out.examples, [finished[fold] for fold in folds])

    spam, _ = classes_and_weights([sample.example for sample in samples])
    points = np.full(len(samples), np.nan)
    points[[bool(sample.group) for sample in samples]] = held_out.points
    model.info = describe([row], spam, points, {"arch": "dense", "seed": 0})
    return Starter(as_stored(model), held_out)


def _fit_text(
    samples: Sequence[Sample], folds: NDArray[np.int64], embedding: Embedding
) -> tuple[Model, HeldOut, Candidate]:
    """Both parts, with no weights for the evidence yet."""
    examples = [sample.example for sample in samples]
    messages = [example.features for example in examples]
    spam, weights = classes_and_weights(examples)
    design, bias = Design(messages), np.zeros(BUCKETS, np.float32)
    bias[BIAS] = BIAS_LOGIT
    untested = folds < 0
    network = dense.untrained(embedding, [*compress(messages, untested)], weights[untested])
    layer, histories = dense.HiddenLayer(network, messages), []

    def fit_without(unseen: Rows) -> Model:
        wide = fit_wide(design, spam, weights * ~unseen, bias, SHARPNESS, FROZEN_BLOCKS)
        deep, history = layer.fit(spam, weights, unseen)
        histories.append(history)
        return Model(wide, UNCALIBRATED, deep=deep, deep_share=DEEP_SHARE)

    held_out = cross_validate(examples, folds, fit_without)
    pairs = zip(held_out.models, held_out.views, strict=True)
    alone = [each.deep.logit(view) for each, view in pairs if isinstance(each.deep, Dense)]
    errors = auc_error(spam[~untested], held_out.logits), auc_error(spam[~untested], alone)
    row = Candidate("dense", *errors, histories[0], dense.layers(network), chosen=True)
    return fit_without(np.zeros(len(spam), bool)), held_out, row


def _evidence_weights(
    samples: Sequence[Sample], text_logits: NDArray[np.float64]
) -> NDArray[np.float32]:
    real = np.array([sample.corpus != "modern" for sample in samples])
    labels, messages = zip(*(sample.example for sample in compress(samples, real)), strict=True)
    sizes = Counter((label.source, label.spam) for label in labels)
    shares = np.array([min(1, SOURCE_MESSAGES / sizes[each.source, each.spam]) for each in labels])
    spam = np.array([label.spam for label in labels])
    weights = np.zeros(BUCKETS, np.float32)
    for name, weight in fit_evidence(messages, text_logits[real], spam, shares).items():
        weights[EVIDENCE_BUCKETS[name]] = weight
    return weights


def _calibrated(model: Model, held_out: HeldOut) -> Model:
    labels = [example.label for example in held_out.examples]
    held_out = held_out.only(
        np.array([x.spam or not x.source.startswith(EASY_HAM) for x in labels])
    )
    logits, (spam, _) = held_out.logits, classes_and_weights(held_out.examples)
    scale = calibrate(logits, spam, balanced(spam, np.ones(len(spam))), flagged=FLAGGED_AT_SPAM)
    scale = replace(
        scale, reject_logit=max(scale.reject_logit, scale.spam_logit + LOGITS_TO_REJECT)
    )
    limit = passage_limit(held_out.only(~spam & (logits < scale.spam_logit)), scale.spam_logit)
    return replace(model, scale=scale, passage_limit=limit)


def _folds(samples: Sequence[Sample]) -> NDArray[np.int64]:
    """Whole groups, largest first, each to the fold that has least of its class. -1 is none."""
    groups = [next(filter(each.group.startswith, KIN), each.group) for each in samples]
    classes = {group: each.example.label.spam for group, each in zip(groups, samples, strict=True)}
    loads, places = np.zeros((2, FOLDS)), {"": -1}
    for group, size in Counter(filter(None, groups)).most_common():
        load = loads[int(classes[group])]
        places[group] = int(load.argmin())
        load[places[group]] += size
    return np.array([places[group] for group in groups])
