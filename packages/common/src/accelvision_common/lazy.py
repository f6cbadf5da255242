"""Deferred imports."""

import gc
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


def resolve(name: str) -> Any:
    """Import and return the object named MODULE:NAME."""
    with collector_paused():
        return pkgutil.resolve_name(name)


def submodules(package: str, *names: str) -> Callable[[str], ModuleType]:
    """A module-level `__getattr__`. Importing `train` at once would make `python -m TASK.train` load it twice."""

    def find(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return find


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
