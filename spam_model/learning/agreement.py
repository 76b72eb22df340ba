"""Keep each user's correction in the audience that other users' agreement gives it.

Only earlier corrections count, so a new one never changes the audience of another.
"""

from functools import partial

from spam_model.learning import sketches
from spam_model.learning.audiences import find_audience, is_shared
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.reach import is_same_sender
from spam_model.store.rows import CorrectionSummary
from spam_model.store.unit_of_work import UnitOfWork


def settle_audiences(work: UnitOfWork, quorum: int) -> None:
    """For the corrections that this work has unsettled; for all, if the quorum is new."""
    if quorum == work.quorum():
        unsettled = work.with_ids(work.unsettled)
    else:
        work.set_quorum(quorum)
        unsettled = work.everything()
    # An audience only decides whose weights a correction goes into, and cover notes go into none.
    unsettled = [c for c in unsettled if not (is_shared(c.user) or c.trusted or c.cover)]
    for spam in (False, True):
        if due := [correction for correction in unsettled if correction.spam == spam]:
            others = work.with_ids(work.probes.sharing(due, sketches.MIN_SHARED_PROBES))
            index = NearCopies(others, oldest=True)
            for correction in due:
                copies = index.before(correction, partial(_agrees, correction))
                work.set_audience(correction, *find_audience(correction, copies, quorum))


def _agrees(correction: CorrectionSummary, copy: CorrectionSummary) -> bool:
    return correction.spam or is_same_sender(correction.author, copy.author)
