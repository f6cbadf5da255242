"""Keeping freed memory in the process.

glibc maps each large block afresh and hands it back when it is freed. A training step frees and asks for the same
activations every time, so on a CPU it would pay for a page fault on every 4 kB of them, step after step.

None of this can be undone, so it is done only in a process that one of our commands has to itself.
"""

import atexit
import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -2, -4, -8  # from <malloc.h>
_RESERVED = 1900 * 2**20  # bytes of address space; under the threshold for trimming, so the heap keeps them

_may_tune = False


def allow_tuning() -> None:
    """Declare that this process is ours. Until then, and under other C libraries, the functions below do nothing."""
    global _may_tune
    _may_tune = platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    if _may_tune:
        _keep_freed_memory()


@cache
def _keep_freed_memory() -> None:
    libc = ctypes.CDLL(None)
    mallopt = libc.mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_MXFAST, 0)  # or the fragments that aligning leaves would keep large holes from merging
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_TOP_PAD, 16 * 2**20)
    _ask_for_huge_pages(libc)
    atexit.register(libc.malloc_trim, ctypes.c_size_t(0))  # closing torch's libraries reads them in, on top of the heap


def share_the_heap() -> None:
    """Give new threads the heap that keeps its memory, rather than one each that does not."""
    if _may_tune:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def releasing_freed_memory() -> Iterator[None]:
    """Hand the heap's holes back, before and after. They stay resident, and are too small for a huge image."""
    _trim()
    yield
    _trim()


def _trim() -> None:
    if _may_tune:
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Many systems give them only on request, so the heap is grown ahead and marked. Untouched, it costs nothing."""
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(_RESERVED)):
        start = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(start, ctypes.c_size_t(_RESERVED), getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL))
        libc.free(ctypes.c_void_p(block))
