"""Deferred imports."""

import gc
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def resolve(name: str) -> Any:
    """Import and return the object named MODULE:NAME."""
    with collector_paused():
        return pkgutil.resolve_name(name)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which otherwise takes about a fifth of the time of a large import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
