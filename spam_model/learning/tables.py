"""Fit the tables that the store lacks for a model, within one unit of work.

Each audience has a table, which holds its weights and then the index of its reported spam. They lie
in layers: the administrator's, everyone's, a domain's and a user's own. They belong to the model
whose mistakes they mend, so another model gets its own from the stored messages and their findings.
"""

import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from spam_model.features.extraction import Features, Vector, extract
from spam_model.learning import resemblance, weights
from spam_model.learning.audiences import EVERYONE, shared_audiences_around
from spam_model.model.classifier import Model
from spam_model.reading import read_kept
from spam_model.reading.marks import unmarked
from spam_model.store.rows import ADMINISTRATOR, ScoredVector
from spam_model.store.unit_of_work import UnitOfWork

FITTED_CORRECTIONS = 400  # the newest of each class
ANCHOR_CORRECTIONS = 100  # the newest wanted messages of each layer beneath
KEPT_MODELS = 3
SITE_LAYERS = (ADMINISTRATOR, EVERYONE)
# Workers hold every table in memory. So that of a user or a domain keeps only its heaviest
# weights: so many, and so many more for each of its own wanted corrections.
BASE_WEIGHTS, WEIGHTS_A_CORRECTION = 2000, 200
USER_REPORTS = 200  # and only so many of its newest reports of spam


class Layer(NamedTuple):
    """An audience's table, as scoring reads it."""

    table: weights.Table
    reports: resemblance.Reports | None

    @classmethod
    def unpack(cls, packed: bytes, quick: bool = True) -> "Layer":
        keys, values = weights.unpack_vector(packed)
        end = keys.searchsorted(weights.SLOTS)
        reports = (
            resemblance.Reports.of(Vector(keys[end:], values[end:])) if end < len(keys) else None
        )
        return cls(weights.as_table(Vector(keys[:end], values[:end]), quick), reports)


def scored_vector(model: Model, features: Features) -> ScoredVector:
    """Findings count in the points, and are left out of the vector, so they get no weights.

    Most mail shares them. A few reports of signed spam would count against all signed mail, and
    one wanted message that a list had broken would count for all forged mail.
    """
    judgement = model.judge(features)
    indices, values = judgement.vector
    kept = np.isin(indices, weights.FINDING_BUCKETS, invert=True)
    packed = weights.pack_vector(weights.without_grams(Vector(indices[kept], values[kept])))
    return ScoredVector(model.scale.points(judgement.logit), packed)


def stored_layers(work: UnitOfWork, model: Model, audiences: Iterable[str]) -> list[Layer]:
    """Of those audiences that have one."""
    packed = (work.table(model.version, audience) for audience in audiences)
    return [Layer.unpack(table) for table in packed if table]


def fit_missing(work: UnitOfWork, model: Model, audiences: Collection[str]) -> None:
    """Fit those of these audiences, and of the layers beneath them, that have no table."""
    layers = [
        layer for each in sorted(audiences) for layer in (*shared_audiences_around(each), each)
    ]
    for audience in dict.fromkeys((*SITE_LAYERS, *layers)):
        if work.is_unfitted(model.version, audience):
            work.use_model(model.version, time.time(), KEPT_MODELS)
            packed = _packed_layer(_observations(work, model, audience), audience in SITE_LAYERS)
            work.add_table(model.version, audience, packed)


def _packed_layer(observations: list[weights.Observation], whole: bool) -> bytes:
    spam = [each.vector for each in observations if each.spam]
    wanted = [each for each in observations if not each.spam]
    most = BASE_WEIGHTS + WEIGHTS_A_CORRECTION * sum(not each.anchor for each in wanted)
    table = weights.pack_table(weights.fit(observations), weights.SLOTS if whole else most)
    reports = resemblance.index(spam if whole else spam[:USER_REPORTS], wanted)
    return table + weights.pack_vector(reports)


def _observations(work: UnitOfWork, model: Model, audience: str) -> list[weights.Observation]:
    beneath = shared_audiences_around(audience)
    tables = [layer.table for layer in stored_layers(work, model, beneath)]
    groups = [(audience, spam, FITTED_CORRECTIONS) for spam in (False, True)]
    groups += [(layer, False, ANCHOR_CORRECTIONS) for layer in beneath]
    observations = []
    for layer, spam, count in groups:
        rows = work.vectors(model.version, layer, spam, count)
        seconding = work.seconding_vectors(model.version, [row[0] for row in rows if spam])
        for correction, mistake, stored in rows:
            if scored := stored or _score_again(work, model, correction):
                vector = weights.unpack_vector(scored.vector)
                for seconder, other in seconding.get(correction, ()):
                    vector = _agreed_part(vector, other or _score_again(work, model, seconder))
                moved, anchor = weights.shift(tables, weights.reduced(vector)), layer != audience
                observations.append(
                    weights.Observation(vector, spam, mistake, scored.points, moved, anchor)
                )
    return observations


def _agreed_part(vector: Vector, seconder: ScoredVector | None) -> Vector:
    """What a report shares with another user's report that gives it its audience.

    The rest is one user's word. It could be a wanted message, pasted under a well-known spam.
    """
    if seconder is None:
        return vector
    other = weights.unpack_vector(seconder.vector)
    shared, here, there = np.intersect1d(vector.indices, other.indices, return_indices=True)
    return Vector(shared, np.minimum(vector.values[here], other.values[there]))


def _score_again(work: UnitOfWork, model: Model, correction: int) -> ScoredVector | None:
    """None if the stored message is damaged."""
    message, found = work.message(correction), work.with_ids([correction])
    if not (message and found):
        return None
    mail = unmarked(read_kept(message.raw, message.enclosed), found[0].subject_tag)
    scored = scored_vector(model, extract(mail, message.findings or ()))
    work.set_vector(correction, model.version, scored)
    return scored
