"""Writes a command's results, replacing no file except its own earlier output."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from accelvision_common.errors import UserError, require
from accelvision_common.io.atomic import replacing, sha256, unused_name
from accelvision_common.storage.layout import run_of
from accelvision_common.storage.manifest import Manifest, digest
from accelvision_common.storage.protected import is_label

_MOVED = ".replaced"  # hidden, so that what it holds is never read as data


class Outputs:
    """The output files of one command. It is thread-safe.

    Any other existing file is moved into a hidden folder within `folder`, or to NAME.old if there is no `folder`.
    `inputs` are the files that the command reads, which not even `overwrite` replaces.
    `source` is the --input of a command that holds the lock on `folder`.
    """

    def __init__(
        self,
        folder: Path | None = None,
        *,
        overwrite: bool = False,
        inputs: Iterable[Path] = (),
        source: Path | None = None,
    ) -> None:
        require(not (folder and folder.is_file()), f"--output is a folder, but {folder} is a file.")
        self._folder, self._overwrite = folder, overwrite
        self._inputs = {os.path.realpath(path) for path in inputs}
        self.source = os.path.relpath(os.path.realpath(source), os.path.realpath(folder)) if source and folder else None
        """The --input relative to `folder`, so that both can be moved together."""
        self._aside: Path | None = None
        self._lock, self._open_manifest = threading.Lock(), cache(Manifest)

    def manifest(self, path: Path) -> Manifest:
        """The manifest that lists `path`: that of the output folder, or else of the file's own folder."""
        with self._lock:
            is_inside = self._folder is not None and path.is_relative_to(self._folder)
            return self._open_manifest(self._folder if is_inside else path.parent)

    def check(self, paths: Sequence[Path]) -> None:
        """Refuse to write over an input, a run or a label. Call it before any work, with each input's results."""
        for path in filter(os.path.lexists, paths):
            if self._must_keep(path) and is_label(path, [other for other in paths if other != path]):
                raise _refusal(f"{path} looks like a part of a data set, such as a label")

    @contextmanager
    def writing(self, path: Path, digests: dict[str, str] | None = None) -> Iterator[Path]:
        """Yield a scratch path at which to write a file, which then takes the place of `path`.

        The file's digest is added to `digests`, under its path within the output folder.
        """
        manifest = self.manifest(path)
        with replacing(path) as scratch:
            if self.source is not None:
                manifest.add(scratch=manifest.name(scratch))
            yield scratch
            written = sha256(scratch)
            if os.path.lexists(path) and self._must_keep(path) and digest(path) != written:
                self.move_aside(path)
            # The entry comes before the file, so that a killed command leaves no unlisted result.
            manifest.add(file=manifest.name(path), sha256=written, source=self.source)
        if digests is not None:
            digests[manifest.name(path)] = written

    def write_text(self, path: Path, text: str) -> None:
        with self.writing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def discard(self, path: Path) -> None:
        """Remove a file that would be mistaken for a result, such as a crop that an earlier model found."""
        if self._must_keep(path):
            self.move_aside(path)
        path.unlink(missing_ok=True)

    def _must_keep(self, path: Path) -> bool:
        """Whether the existing file `path` has to be moved aside. Raises if it may not be touched at all."""
        if os.path.realpath(path) in self._inputs:
            raise UserError(f"{path} is an input and would be overwritten. Choose another --output.")
        require(not path.is_dir(), f"{path} is a folder, and a file of that name is needed. Choose another --output.")
        if self._overwrite or self.manifest(path).entry_of(path):
            return False
        if run := run_of(path):
            raise _refusal(f"{path} belongs to the run {run}")
        return True

    def move_aside(self, path: Path) -> None:
        if self._folder is None or not path.is_relative_to(self._folder):
            target = unused_name(path.with_name(f"{path.name}.old"))
            _announce(f"Moved the earlier {path} to {target}. --overwrite replaces it instead.")
        else:
            target = self._aside_folder(self._folder) / path.relative_to(self._folder)
            target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)

    def _aside_folder(self, folder: Path) -> Path:
        with self._lock:
            while self._aside is None:
                with suppress(FileExistsError):  # another process was quicker
                    (name := unused_name(folder / _MOVED)).mkdir()
                    self._aside = name
                    _announce(f"Files that are in the way are moved to {name}. --overwrite replaces them instead.")
            return self._aside


def _refusal(reason: str) -> UserError:
    return UserError(f"{reason}, and would be overwritten. Choose another --output, or pass --overwrite.")


def _announce(message: str) -> None:
    """Unlike `say`, this prints from whichever process moves the file."""
    with suppress(OSError, ValueError):
        print(message, file=sys.stderr)
