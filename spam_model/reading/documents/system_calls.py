"""A seccomp filter that leaves a process only its memory and the descriptors that it has.

Every other system call fails with EPERM, for good. On another processor than these two, or under a
kernel that has no seccomp, the process stays as it is.
"""

import ctypes
import errno
import os
import struct
import sys

_PROCESSORS = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column in ALLOWED, and AUDIT_ARCH_* of <linux/audit.h>."""
ALLOWED = {
    "write": (1, 64), "close": (3, 57), "exit_group": (231, 94),
    "brk": (12, 214), "mmap": (9, 222), "mremap": (25, 216), "munmap": (11, 215),
    "mprotect": (10, 226), "madvise": (28, 233), "futex": (202, 98),
    "clock_gettime": (228, 113), "gettimeofday": (96, 169), "clock_nanosleep": (230, 115),
    "getrandom": (318, 278), "getpid": (39, 172), "gettid": (186, 178), "geteuid": (107, 175),
    "sysinfo": (99, 179), "rt_sigreturn": (15, 139),
}  # fmt: skip

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2  # <linux/prctl.h>
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06  # <linux/bpf_common.h>
_NUMBER_AT, _PROCESSOR_AT = 0, 4  # <linux/seccomp.h>, as are the next two
_ALLOW, _REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
_STEP = struct.Struct("HBBI")
"""The operation, how many steps to skip if true and if false, and the operand."""


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("steps", ctypes.c_char_p))


def _program() -> _Program | None:
    machine = os.uname().machine
    if machine not in _PROCESSORS or sys.maxsize < 1 << 32:  # a 32-bit Python has other numbers
        return None
    column, processor = _PROCESSORS[machine]
    numbers = [row[column] for row in ALLOWED.values()]
    steps = [
        (_LOAD, 0, 0, _PROCESSOR_AT),
        (_JUMP_IF_EQUAL, 0, len(numbers) + 1, processor),
        (_LOAD, 0, 0, _NUMBER_AT),
        *((_JUMP_IF_EQUAL, len(numbers) - at, 0, number) for at, number in enumerate(numbers)),
        (_RETURN, 0, 0, _REFUSE),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return _Program(len(steps), b"".join(_STEP.pack(*step) for step in steps))


_PROGRAM = _program()
_prctl = ctypes.CDLL(None).prctl
_prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)


def confine() -> bool:
    """Returns whether the kernel has taken the filter."""
    return (
        _PROGRAM is not None
        and _prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        and _prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(_PROGRAM), 0, 0) == 0
    )
