"""Closing what a forked process has inherited."""

import os

STANDARD_STREAMS = 3
FOR_ALL_FORKS: set[int] = set()
"""The descriptors that stay open in every fork."""


def close_inherited(*kept: int, first: int = STANDARD_STREAMS) -> None:
    """All from `first` on, but these and those for all forks."""
    for end in (*sorted(FOR_ALL_FORKS.union(kept)), os.sysconf("SC_OPEN_MAX")):
        if first < end:
            os.closerange(first, end)
        first = max(first, end + 1)
