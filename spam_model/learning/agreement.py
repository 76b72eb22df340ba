"""Keep each user's correction in the audience that other users' agreement gives it.

Only earlier corrections count, so a new one never changes the audience of another.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spam_model.learning import sketches
from spam_model.learning.audiences import find_audience
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.reach import is_same_sender
from spam_model.store.rows import ADMINISTRATOR, CorrectionSummary
from spam_model.store.unit_of_work import UnitOfWork


def settle_audiences(work: UnitOfWork, quorum: int) -> None:
    """For the corrections that this work has unsettled; for all, if the quorum is new."""
    if quorum == work.quorum():
        unsettled = work.with_ids(work.unsettled)
    else:
        work.set_quorum(quorum)
        unsettled = work.everything()
    # An audience only decides whose weights a correction goes into, and cover notes go into none.
    unsettled = [c for c in unsettled if c.user != ADMINISTRATOR and not (c.trusted or c.cover)]
    for spam in (False, True):
        if due := [correction for correction in unsettled if correction.spam == spam]:
            index = NearCopies(_sharing_a_probe(work, spam, due), oldest=True)
            for correction in due:
                copies = index.before(correction, partial(_agrees, correction))
                work.set_audience(correction, *find_audience(correction, copies, quorum))


def _sharing_a_probe(
    work: UnitOfWork, spam: bool, due: Sequence[CorrectionSummary]
) -> list[CorrectionSummary]:
    """No other can be a near copy of those that are due, so of the others only probes are read."""
    probes, used = sketches.probes(sketches.unpacked([correction.sketch for correction in due]))
    stored = work.sketch_parts(spam, sketches.PROBE_BYTES)
    others = np.frombuffer(b"".join([part for _, part in stored]), "<u4")
    shared = np.isin(others, probes[used]).reshape(-1, sketches.PROBE_PAIRS).any(axis=1)
    return work.with_ids(stored[row][0] for row in np.flatnonzero(shared).tolist())


def _agrees(correction: CorrectionSummary, copy: CorrectionSummary) -> bool:
    return correction.spam or is_same_sender(correction.author, copy.author)
