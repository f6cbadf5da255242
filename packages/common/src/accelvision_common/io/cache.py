"""Caches the results of the data check between runs, so that a second start decodes nothing.

Entries are keyed by file content, so they cannot become stale. If the cache is unusable, the check is only slower.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from accelvision_common import __version__

_LOCK = threading.Lock()


def cache_folder() -> Path:
    """The user's cache folder. XDG_CACHE_HOME moves it on every system. Everything in it can be recreated."""
    import platformdirs  # not at the top, since `predict` seldom needs the cache

    root = os.environ.get("XDG_CACHE_HOME") or platformdirs.user_cache_dir()
    return Path(root, "accelvision").expanduser()


def cached(key: str, compute: Callable[[], Any]) -> Any:
    """Return the result of `compute`, after a round trip through JSON. Exceptions are not cached."""
    key = f"{__version__}/{key}"
    for (known,) in _execute("SELECT answer FROM answers WHERE key = ?", key):
        with suppress(ValueError):
            return json.loads(known)
    answer = json.dumps(compute())
    _execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", key, answer)
    return json.loads(answer)


def _execute(statement: str, *values: str) -> list[Any]:
    with _LOCK, suppress(sqlite3.Error, RuntimeError):  # RuntimeError: there is no home folder
        if connection := _connect(cache_folder(), os.getpid()):
            return connection.execute(statement, values).fetchall()
    return []


@cache
def _connect(folder: Path, process: int) -> sqlite3.Connection | None:
    """Return one connection per `process`, since an SQLite connection must not be used after a fork."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(folder / "check.sqlite", timeout=1, isolation_level=None, check_same_thread=False)
        connection.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;"
            "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT) WITHOUT ROWID;"
        )
    except (OSError, sqlite3.Error):
        return None
    return connection
