"""Keeping freed memory in the process.

glibc maps each large block afresh and hands it back when it is freed. A training step frees and asks for the same
activations every time, so on a CPU it would pay for a page fault on every 4 kB of them, step after step.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4  # from <malloc.h>


def keep_freed_memory() -> None:
    """Lasts for the life of the process. Other C libraries are left as they are."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_TOP_PAD, 16 * 2**20)
