"""What an unfinished `predict` has done, so that the same command continues from there.

It lies in a hidden folder of the output, which goes when the command ends.
"""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelvision_common.atomic import remove, write_error
from accelvision_common.inference.sinks import Sink

Stamp = list[int] | None
"""A file's size and the time of its last change. None if it does not exist."""


class Journal:
    """Threads may share it. Each process appends to a file of its own, and reads those of all."""

    def __init__(self, output: Path, source: Path, command: object, rank: int) -> None:
        """`source` is --input. `command` is all else that the results depend on."""
        self._source = source
        self._root = output / f".unfinished-{_key(os.path.realpath(source))}"
        self._folder = self._root / _key(command)
        self._own, self._lock = self._folder / f"{rank}.jsonl", threading.Lock()
        self._entries: dict[str, Any] = {}
        for path in self._folder.glob("*.jsonl"):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # cut short by a kill
                    self._entries.update(json.loads(line))

    def forget_other_commands(self) -> None:
        """This one is about to write over their results."""
        for folder in set(self._root.glob("*")) - {self._folder}:
            remove(folder)

    def restore(self, sink: Sink) -> bool:
        """Whether this input is done, and both it and its results are unchanged. It then gets its summary back."""
        entry = self._entries.pop(self._name(sink), None)
        if entry is None or not are_unchanged(entry["files"], sink):
            return False
        sink.summary.update(entry["summary"])
        return True

    def record(self, sink: Sink) -> None:
        entry = {self._name(sink): {"files": stamps(sink), "summary": sink.summary}}
        sink.written.clear()
        try:
            with self._lock:
                self._folder.mkdir(parents=True, exist_ok=True)
                with self._own.open("a", encoding="ascii") as file:
                    file.write(f"\n{json.dumps(entry)}")
        except OSError as error:
            raise write_error(self._own, error) from None

    def workspace(self, sink: Sink) -> Path:
        """A folder for the finished parts of one input."""
        return self._folder / self._name(sink)

    def close(self) -> None:
        remove(self._root)

    def _name(self, sink: Sink) -> str:
        return _key((sink.source.name, sink.stem, stamp(sink.source.path or self._source)))


def stamps(sink: Sink) -> dict[str, Stamp]:
    """Of the files that it has written."""
    return {str(path.relative_to(sink.root)): stamp(path) for path in sink.written}


def are_unchanged(files: Mapping[str, Stamp], sink: Sink) -> bool:
    return all(stamp(sink.root / name) == before for name, before in files.items())


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _key(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
