"""Imports that wait until they are needed."""

import gc
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


def resolve(name: str) -> Any:
    """The object named MODULE:NAME."""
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
    """For large imports, a fifth of whose time would go on searching their objects for garbage, again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
