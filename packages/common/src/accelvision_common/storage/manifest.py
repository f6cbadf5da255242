"""The hidden file in an output folder that lists what commands have written there.

It has one JSON object on each line, and grows by appending, so a kill loses at most the last line.
"""

import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelvision_common.io.atomic import PARTIAL, remove, sha256, write_error, write_text

MANIFEST = ".accelvision-manifest"

Entry = dict[str, Any]

# The fields that go with each kind of entry. A line that lacks one is skipped, like any other damaged line.
_FIELDS: dict[str, dict[str, Any]] = {
    "file": {"file": str, "sha256": str | None, "source": str | None},
    "scratch": {"scratch": str},
    "done": {"done": str, "source": str | None, "results": dict, "summary": dict},
}


class Manifest:
    """It is thread-safe. Each rank appends to its own file, because appends can collide on NFS."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        rank = os.environ.get("RANK", "0")
        self._path = folder / (MANIFEST if rank == "0" else f"{MANIFEST}.{rank}")
        self.entries = self._read()
        """The entries at the time that the manifest was opened."""
        self._files = _by_name_and_digest(self.entries)

    def name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def entry_of(self, path: Path) -> Entry | None:
        """The entry for `path`, if a command wrote it and nobody has changed it since."""
        versions = self._files.get(self.name(path))
        return versions.get(digest(path)) if versions else None

    def add(self, **entry: Any) -> None:
        try:
            with self._lock, self._path.open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps(entry)}")
        except OSError as error:
            raise write_error(self._path, error) from None
        if "file" in entry:
            self._files.setdefault(entry["file"], {})[entry["sha256"]] = entry

    def remove_scratch_files(self) -> None:
        """Delete what a killed command was writing. The caller must hold the folder's lock."""
        for path in (self.folder / entry["scratch"] for entry in self.entries if "scratch" in entry):
            if path.name.startswith(PARTIAL):
                remove(path)

    def compact(self, keep: Callable[[Entry], bool]) -> None:
        """Merge all ranks' entries, and drop those that are out of date. The caller must hold the folder's lock."""
        entries = self._read()
        kept = [
            entry
            for name, versions in _by_name_and_digest(entries).items()
            for listed, entry in versions.items()
            if (self.folder / name).exists() and (len(versions) == 1 or listed == digest(self.folder / name))
        ]
        kept += filter(keep, entries)
        if kept:
            write_text(self._path, "\n".join(map(json.dumps, kept)))
        for path in self.folder.glob(f"{MANIFEST}{'.' if kept else ''}*"):
            path.unlink()

    def _read(self) -> list[Entry]:
        entries = []
        for path in sorted(self.folder.glob(f"{MANIFEST}*")):
            with suppress(OSError), path.open("rb") as file:
                for line in file:
                    with suppress(ValueError, TypeError):  # a kill can truncate a line
                        entries.append(dict(json.loads(line)))
        return list(filter(_is_complete, entries))


def _is_complete(entry: Entry) -> bool:
    fields = (field for kind in _FIELDS if kind in entry for field in _FIELDS[kind].items())
    return all(name in entry and isinstance(entry[name], expected) for name, expected in fields)


def _by_name_and_digest(entries: list[Entry]) -> dict[str, dict[str | None, Entry]]:
    """A name may have several digests: after a kill, the file can be either the newest version or the one before."""
    files: dict[str, dict[str | None, Entry]] = {}
    for entry in entries:
        if "file" in entry:
            files.setdefault(entry["file"], {})[entry["sha256"]] = entry
    return files


def digest(path: Path) -> str | None:
    """A file's hash. None for a link, a pipe, or a missing or unreadable file, which cannot be a result."""
    try:
        return sha256(path) if path.is_file() and not path.is_symlink() else None
    except PermissionError:
        return None
