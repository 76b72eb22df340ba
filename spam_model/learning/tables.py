"""Fit the tables of weights that the store lacks for a model, within one transaction.

Tables lie in three layers, which scoring adds up: the administrator's, everyone's and each
user's own. They belong to the model whose mistakes they mend, so another model gets its own from
the stored messages.
"""

import time
from collections.abc import Collection, Iterable

from spam_model.judging import judge_mail
from spam_model.learning import weights
from spam_model.learning.voices import EVERYONE
from spam_model.model import Judgement, Model
from spam_model.reading import read_mail
from spam_model.state.ledger import ADMINISTRATOR, Ledger, Reading

FITTED_CORRECTIONS = 400  # the newest of each class
ANCHOR_CORRECTIONS = 100  # the newest wanted messages of each layer beneath
KEPT_MODELS = 3
SHARED_LAYERS = (ADMINISTRATOR, EVERYONE)


def reading_of(model: Model, judgement: Judgement) -> Reading:
    packed = weights.pack_vector(weights.reduced(judgement.vector))
    return Reading(model.scale.points(judgement.logit), packed)


def stored_tables(ledger: Ledger, model: Model, audiences: Iterable[str]) -> list[weights.Table]:
    """Of those audiences that have one."""
    packed = (ledger.table(model.version, audience) for audience in audiences)
    return [weights.unpack_table(table) for table in packed if table]


def fit_missing(ledger: Ledger, model: Model, audiences: Collection[str]) -> None:
    """Fit those of these audiences, and of the shared layers, that have no table."""
    missing = ledger.unfitted(model.version)
    for audience in dict.fromkeys((*SHARED_LAYERS, *audiences)):
        if audience in missing:
            ledger.use_model(model.version, time.time(), KEPT_MODELS)
            table = weights.fit(_lessons(ledger, model, audience))
            ledger.set_table(model.version, audience, weights.pack_table(table))


def _lessons(ledger: Ledger, model: Model, audience: str) -> list[weights.Lesson]:
    beneath = SHARED_LAYERS[: (*SHARED_LAYERS, audience).index(audience)]
    tables = stored_tables(ledger, model, beneath)
    groups = [(audience, spam, FITTED_CORRECTIONS) for spam in (False, True)]
    groups += [(layer, False, ANCHOR_CORRECTIONS) for layer in beneath]
    lessons = []
    for layer, spam, count in groups:
        for correction, mistake, stored in ledger.readings(model.version, layer, spam, count):
            points, packed = stored or _read_again(ledger, model, correction)
            vector = weights.unpack_vector(packed)
            moved = weights.shift(tables, vector)
            anchor = layer != audience
            lessons.append(weights.Lesson(vector, spam, mistake, points, moved, anchor))
    return lessons


def _read_again(ledger: Ledger, model: Model, correction: int) -> Reading:
    _, judgement = judge_mail(model, read_mail(ledger.message(correction)))
    reading = reading_of(model, judgement)
    ledger.add_reading(correction, model.version, reading)
    return reading
