"""A setting of the C allocator, so that a large message does not hold up the event loop.

Once glibc has freed one large block, it takes the next ones from its heap. There a message that
grows is now and then copied whole, which stops all sessions for tens of milliseconds. A block with
a mapping of its own grows with no copy, and goes back to the system when it is freed.
"""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # <malloc.h>
LARGE_BLOCK_BYTES = 2 << 20


def map_large_blocks() -> None:
    """For this process and those that it forks. musl has no such setting, and needs none."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES)  # as glibc would pair them
