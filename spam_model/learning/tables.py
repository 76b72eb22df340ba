"""Fit the tables of weights that the store lacks for a model, within one transaction.

Each audience has a table. They lie in layers, which scoring adds up: the administrator's,
everyone's, a domain's and a user's own. They belong to the model whose mistakes they mend, so
another model gets its own from the stored messages.
"""

import time
from collections.abc import Collection, Iterable

from spam_model.features.extraction import extract
from spam_model.learning import weights
from spam_model.learning.audiences import EVERYONE, shared_audiences_around
from spam_model.model.classifier import Judgement, Model
from spam_model.reading import read_mail
from spam_model.reading.marks import unmarked
from spam_model.store.ledger import ADMINISTRATOR, Ledger, Reading

FITTED_CORRECTIONS = 400  # the newest of each class
ANCHOR_CORRECTIONS = 100  # the newest wanted messages of each layer beneath
KEPT_MODELS = 3
SITE_LAYERS = (ADMINISTRATOR, EVERYONE)
# Workers hold every table in memory. So that of a user or a domain keeps only its heaviest
# weights: so many, and so many more for each of its own corrections.
BASE_WEIGHTS, WEIGHTS_A_CORRECTION = 2000, 200


def reading_of(model: Model, judgement: Judgement) -> Reading:
    packed = weights.pack_vector(weights.reduced(judgement.vector))
    return Reading(model.scale.points(judgement.logit), packed)


def stored_tables(ledger: Ledger, model: Model, audiences: Iterable[str]) -> list[weights.Table]:
    """Of those audiences that have one."""
    packed = (ledger.table(model.version, audience) for audience in audiences)
    return [weights.unpack_table(table) for table in packed if table]


def fit_missing(ledger: Ledger, model: Model, audiences: Collection[str]) -> None:
    """Fit those of these audiences, and of the layers beneath them, that have no table."""
    missing = ledger.unfitted(model.version)
    layers = [
        layer for each in sorted(audiences) for layer in (*shared_audiences_around(each), each)
    ]
    for audience in dict.fromkeys((*SITE_LAYERS, *layers)):
        if audience in missing:
            ledger.use_model(model.version, time.time(), KEPT_MODELS)
            lessons = _lessons(ledger, model, audience)
            own = sum(not lesson.anchor for lesson in lessons)
            most = BASE_WEIGHTS + WEIGHTS_A_CORRECTION * own
            table = weights.fit(lessons if own else [])
            packed = weights.pack_table(table, weights.SLOTS if audience in SITE_LAYERS else most)
            ledger.set_table(model.version, audience, packed)


def damaged_tables(ledger: Ledger, model: Model) -> list[str]:
    fitted = ledger.fitted(model.version)
    return [audience for audience in fitted if ledger.table(model.version, audience) is None]


def _lessons(ledger: Ledger, model: Model, audience: str) -> list[weights.Lesson]:
    beneath = shared_audiences_around(audience)
    tables = stored_tables(ledger, model, beneath)
    groups = [(audience, spam, FITTED_CORRECTIONS) for spam in (False, True)]
    groups += [(layer, False, ANCHOR_CORRECTIONS) for layer in beneath]
    lessons = []
    for layer, spam, count in groups:
        for correction, mistake, stored in ledger.readings(model.version, layer, spam, count):
            if reading := stored or _read_again(ledger, model, correction):
                vector = weights.unpack_vector(reading.vector)
                moved = weights.shift(tables, vector)
                anchor = layer != audience
                lessons.append(weights.Lesson(vector, spam, mistake, reading.points, moved, anchor))
    return lessons


def _read_again(ledger: Ledger, model: Model, correction: int) -> Reading | None:
    """None if the stored message is damaged."""
    raw, entry = ledger.message(correction), ledger.entry(correction)
    if not (raw and entry):
        return None
    reading = reading_of(model, model.judge(extract(unmarked(read_mail(raw), entry.subject_tag))))
    ledger.add_reading(correction, model.version, reading)
    return reading
