"""Tunes glibc's allocator to keep freed memory in the process.

glibc maps each large block anew and returns it to the system when it is freed. Every training step frees and allocates
the same activations, so on a CPU it would take a page fault for every 4 kB of them.

The tuning cannot be undone, so only our own commands apply it. A program that imports a task is not affected.
"""

import atexit
import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -2, -4, -8  # from <malloc.h>
_RESERVED = 1900 * 2**20  # bytes of address space; below the trim threshold, so the heap keeps them

_may_tune = False


def allow_tuning() -> None:
    """Enable the functions below. They do nothing before this call, or with a C library other than glibc."""
    global _may_tune
    _may_tune = platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """Serve large blocks from the heap too, and never shrink it."""
    if _may_tune:
        _keep_freed_memory()


@cache
def _keep_freed_memory() -> None:
    libc = ctypes.CDLL(None)
    mallopt = libc.mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_MXFAST, 0)  # otherwise fragments left by alignment keep large free blocks from merging
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_TOP_PAD, 16 * 2**20)
    _ask_for_huge_pages(libc)
    atexit.register(_trim)  # unloading torch's libraries pages them in, which would add to the peak memory


def share_the_heap() -> None:
    """Make new threads use the tuned main heap, instead of an untuned arena each."""
    if _may_tune:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def releasing_freed_memory() -> Iterator[None]:
    """Return free blocks to the system before and after. They stay resident, but are too small for a huge image."""
    _trim()
    yield
    _trim()


def _trim() -> None:
    if _may_tune:
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap in advance and mark it for huge pages, which many systems give only on request."""
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(_RESERVED)):
        start = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(start, ctypes.c_size_t(_RESERVED), getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL))
        libc.free(ctypes.c_void_p(block))
