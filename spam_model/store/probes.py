"""An index of users' corrections by their probes, which are the last words of a sketch.

Only a correction that shares probes with another can be its near copy. Cover notes are left out,
and so are administrators' words, which count towards no quorum.
"""

import struct
from collections import Counter
from collections.abc import Iterable

from spam_model.store.part import Connection, among
from spam_model.store.rows import ADMINISTRATOR, CorrectionSummary

_PROBES = struct.Struct("<16I")
_UNUSED = 0xFFFFFFFF
_DOMAIN_SIGN = "+"
"""It starts the name of a domain's administrator."""


def _keys(correction: CorrectionSummary) -> set[int]:
    """Each probe, with the class in its lowest bit."""
    if (
        correction.user == ADMINISTRATOR
        or correction.user.startswith(_DOMAIN_SIGN)
        or correction.cover
        or len(correction.sketch) < _PROBES.size
    ):
        return set()
    probes = _PROBES.unpack(correction.sketch[-_PROBES.size :])
    return {2 * probe + bool(correction.spam) for probe in probes if probe != _UNUSED}


class Probes:
    """Within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, correction: CorrectionSummary) -> None:
        if keys := _keys(correction):
            self._connection.execute(
                f"INSERT INTO probes VALUES {', '.join(['(?, ?, ?)'] * len(keys))}"
                " ON CONFLICT DO NOTHING",
                [value for key in keys for value in (key, correction.id, len(keys))],
            )

    def remove(self, correction: CorrectionSummary) -> None:
        for is_one, keys in among(_keys(correction)):
            query = f"DELETE FROM probes WHERE probe {is_one} AND correction = ?"
            self._connection.execute(query, (*keys, correction.id))

    def sharing(self, corrections: Iterable[CorrectionSummary], share: float) -> list[int]:
        """The ids of those that have at least this share of their probes among these ones'."""
        shares: Counter[tuple[int, int]] = Counter()
        for is_one, keys in among({key for each in corrections for key in _keys(each)}):
            query = f"""SELECT correction, siblings, count(*) FROM probes WHERE probe {is_one}
                GROUP BY correction, siblings"""
            for number, siblings, hits in self._connection.execute(query, keys):
                shares[number, siblings] += hits
        return [number for (number, siblings), hits in shares.items() if hits >= share * siblings]
