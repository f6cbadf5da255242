"""Atomic writes: a file appears complete or not at all, even after a power cut."""

import hashlib
import itertools
import json
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelvision_common.errors import RunError

PARTIAL = ".partial-"
_SERIAL = itertools.count()  # keeps the names of concurrent and nested writes apart


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path at which to write a file or folder. On success, it replaces `path`."""
    scratch = path.with_name(f"{PARTIAL}{os.getpid()}-{next(_SERIAL)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(scratch)
        yield scratch
        for written in (scratch, *scratch.rglob("*")):
            _flush(written)
        scratch.replace(path)
        _flush(path.parent)
    except OSError as error:
        raise write_error(path, error) from None
    finally:
        remove(scratch)


def write_error(path: Path, error: OSError) -> RunError:
    return RunError(
        f"Cannot write {path}: {error.strerror or error}. Earlier files are intact. "
        "Free some space or fix the permissions, then run the same command again."
    )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        # A file name that is not UTF-8 contains surrogates, which must be escaped.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def to_json(value: Any, indent: int | None = None) -> str:
    """Serialise as strict JSON. NaN and infinity become null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def unused_name(path: Path) -> Path:
    """`path`, or the first of `path`-2, `path`-3, ... that does not exist."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def remove(path: Path) -> None:
    if os.path.isdir(path) and not os.path.islink(path):  # noqa: PTH112, PTH114 - unlike Path's, these never raise
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _flush(path: Path) -> None:
    if os.name != "posix":  # other systems cannot flush a folder or a read-only file
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
