"""The work that reading one message may take, and the limits that the message has hit.

Work is counted, not timed, so a message reads the same on any machine and under any load. Each
step is charged about the most microseconds that it can take on a server's core.
"""

from dataclasses import dataclass, field

WORK = 240_000
OVERDRAFT = 50_000
"""More work, for the cheap ways of reading that are left once the rest is spent."""
UNWRAPPING = 40_000
"""Work for unwrapping links. It is apart, so that a gateway's wrappers bring no limit nearer."""
SKIMMED_CHARS = 11_000_000
"""Filler that is passed over at no charge: all that fits in Postfix's default size of a message."""


@dataclass(slots=True)
class Budget:
    left: float = WORK
    for_unwrapping: float = UNWRAPPING
    skimmed: int = 0
    limits: set[str] = field(default_factory=set)
    """The kinds of limit that were hit, as `Mail.limits` names them."""
    passed_over: bool = False
    """Something was not read in full, and it may have been something that shows."""

    @property
    def is_low(self) -> bool:
        """From here on, nothing is spent on what plainly shows nothing."""
        return self.left < WORK * 0.4

    @property
    def is_spent(self) -> bool:
        return self.left < 0

    @property
    def is_overdrawn(self) -> bool:
        return self.left < -OVERDRAFT

    @property
    def may_skim(self) -> int:
        """How many characters more can be passed over."""
        return max(0, SKIMMED_CHARS - self.skimmed) + max(0, int(self.left * 25))

    def skim(self, chars: int) -> None:
        """Count filler that one search has passed over."""
        self.left -= 0.02 * max(0, min(chars, self.skimmed + chars - SKIMMED_CHARS))
        self.skimmed += chars

    def pass_over(self, limit: str) -> None:
        self.limits.add(limit)
        self.passed_over = True
