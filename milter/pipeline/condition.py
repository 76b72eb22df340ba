"""What keeps the look-ups from working in full, as `status`, `doctor` and the metrics show it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Condition(NamedTuple):
    resolver_down: bool = False
    dns_lists: Mapping[str, str] = {}
    """For each list, why it is suspended, or ""."""
    gateways: Sequence[str] = ()
    """Clients that seem to be relays, and that `trusted_relays` does not name."""
