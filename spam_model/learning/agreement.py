"""Keep each user's correction in the audience that other users' agreement gives it.

Only earlier corrections count, so a new one never changes the audience of another.
"""

from collections.abc import Collection
from functools import partial

from spam_model.learning.audiences import find_audience
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.reach import is_same_sender
from spam_model.store.ledger import Entry, Ledger


def settle_audiences(ledger: Ledger, quorum: int) -> None:
    """For the corrections that this transaction has unsettled; for all, if the quorum is new."""
    chosen: Collection[int] | None = ledger.unsettled
    if quorum != ledger.quorum():
        ledger.set_quorum(quorum)
        chosen = None
    elif not chosen:
        return
    # An audience only decides whose weights a correction goes into, and cover notes go into none.
    entries = [entry for entry in ledger.entries_of_users() if not entry.cover]
    for spam in (False, True):
        alike = [entry for entry in entries if entry.spam == spam]
        due = [e for e in alike if not e.trusted and (chosen is None or e.id in chosen)]
        if due:
            index = NearCopies(alike)
            for entry in due:
                copies = index.before(entry, partial(_agrees, entry))
                ledger.set_audience(entry, *find_audience(entry, copies, quorum))


def _agrees(entry: Entry, copy: Entry) -> bool:
    return entry.spam or is_same_sender(entry.sender, copy.sender)
