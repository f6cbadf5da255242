"""Writing a command's results without destroying a file that it cannot show to be its own.

What was written is noted in the cache, by path and content, so that an output folder holds only results. Without
the cache, an earlier result is moved aside like any other file.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from accelvision_common.atomic import replacing, sha256, unused_name
from accelvision_common.data import cache
from accelvision_common.errors import UserError, require
from accelvision_common.storage.layout import run_of
from accelvision_common.storage.protected import is_label

_MOVED = ".replaced"  # hidden, so that what it holds is never read as data


class Outputs:
    """The files of one command. Threads may share it.

    A file that is in the way is moved into a hidden folder within `folder`; without `folder`, to NAME.old.
    `inputs` are the files that the command reads, which not even `overwrite` replaces.
    """

    def __init__(self, folder: Path | None = None, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
        require(not (folder and folder.is_file()), f"--output is a folder, but {folder} is a file.")
        self._folder, self._overwrite = folder, overwrite
        self._inputs = {os.path.realpath(path) for path in inputs}
        self._aside: Path | None = None
        self._lock = threading.Lock()

    def check(self, paths: Sequence[Path]) -> None:
        """Refuse to write over an input, a run or a label. Call it before any work, with each input's results."""
        for path in filter(os.path.lexists, paths):
            self._refuse(path, [other for other in paths if other != path])

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch path at which to write a file, which then takes the place of `path`."""
        with replacing(path) as scratch:
            yield scratch
            digest = _digest(scratch)
            if os.path.lexists(path) and (present := _digest(path)) != digest:
                self._vacate(path, present)
            # Before the file appears: a kill in between then costs a needless copy at most.
            cache.store(_key(path), digest or "")

    def write_text(self, path: Path, text: str) -> None:
        with self.writing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def discard(self, path: Path) -> None:
        """Take away a file that would pass for a result, such as a crop that an earlier model found."""
        self._vacate(path, _digest(path))
        path.unlink(missing_ok=True)

    def _refuse(self, path: Path, written_with: Sequence[Path] | None) -> None:
        if os.path.realpath(path) in self._inputs:
            raise UserError(f"{path} is an input and would be overwritten. Choose another --output.")
        require(not path.is_dir(), f"{path} is a folder, and a file of that name is needed. Choose another --output.")
        if self._overwrite:
            return
        remedy = "and would be overwritten. Choose another --output, or pass --overwrite."
        if run := run_of(path):
            raise UserError(f"{path} belongs to the run {run}, {remedy}")
        if written_with is not None and not _is_own(path, _digest(path)) and is_label(path, written_with):
            raise UserError(f"{path} looks like a part of a data set, such as a label, {remedy}")

    def _vacate(self, path: Path, digest: str | None) -> None:
        self._refuse(path, written_with=None)  # some names, such as a photo's second face, are not known up front
        if not (self._overwrite or _is_own(path, digest)):
            self.move_aside(path)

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


def _announce(message: str) -> None:
    """From whichever process moves the file."""
    with suppress(OSError, ValueError):
        print(message, file=sys.stderr)


def _is_own(path: Path, digest: str | None) -> bool:
    """Whether we wrote `path`, and nobody has changed it since."""
    return digest is not None and cache.lookup(_key(path)) == digest


def _key(path: Path) -> str:
    return "output/" + hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()


def _digest(path: Path) -> str | None:
    """None for what we cannot have written: a link, a pipe, or a file that we may not read."""
    if path.is_symlink() or not path.is_file():
        return None
    try:
        return sha256(path)
    except PermissionError:
        return None
