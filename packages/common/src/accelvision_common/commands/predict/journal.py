"""Records the progress of `predict`, so that the same command can continue after an interruption.

Finished inputs are recorded in the output's manifest, and a video's finished parts are kept in a hidden folder. Both
are removed when the command ends.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from accelvision_common.commands.jobs import Processes
from accelvision_common.inference.sinks import Sink
from accelvision_common.io.atomic import remove
from accelvision_common.io.lock import locked
from accelvision_common.storage.manifest import digest
from accelvision_common.storage.outputs import Outputs

_LOCK = ".accelvision-lock"


class Journal:
    """It is safe to use from several threads."""

    def __init__(self, outputs: Outputs, folder: Path, source: Path, command: object) -> None:
        """`folder` is --output and `source` is --input. `command` is everything else that the results depend on."""
        self._manifest, self._input, self._source = outputs.manifest(folder), source, outputs.source
        self._workspaces = folder / f".unfinished-{_hash(self._source)}"
        self._command = _hash((self._source, command))
        self._done = {entry["done"]: entry for entry in self._manifest.entries if "done" in entry}

    def key(self, sink: Sink) -> str:
        """Identifies the command and the current state of one input. Call it before the input is read."""
        source = sink.source
        files = [(path.name, stamp(path)) for path in (source.path or self._input, *source.side_files)]
        return _hash((self._command, source.name, sink.stem, files))

    def restore(self, sink: Sink) -> bool:
        """Whether this input is done, and both it and its results are unchanged. If so, its summary is restored."""
        entry = self._done.get(self.key(sink)) if self._done else None
        if entry is None or not are_unchanged(entry["results"], sink.root):
            return False
        sink.summary.update(entry["summary"])
        return True

    def record(self, key: str, sink: Sink) -> None:
        self._manifest.add(done=key, source=self._source, results=sink.written, summary=sink.summary)
        sink.written.clear()

    def workspace(self, key: str) -> Path:
        """A folder for the finished parts of one input."""
        return self._workspaces / key

    def begin(self) -> None:
        self._manifest.remove_scratch_files()

    def finish(self) -> None:
        """Remove this command's records. Those of unfinished commands on other inputs are kept."""
        remove(self._workspaces)
        self._manifest.compact(keep=lambda entry: "done" in entry and entry["source"] != self._source)


@contextmanager
def open_journal(
    processes: Processes, outputs: Outputs, folder: Path, source: Path, command: object
) -> Iterator[Journal]:
    """Hold the lock on `folder`. If the block raises, the journal stays for the next command."""
    with ExitStack() as stack:
        processes.on_main(lambda: stack.enter_context(locked(folder, _LOCK, "writing results")))
        journal = Journal(outputs, folder, source, command)
        processes.on_main(journal.begin)
        processes.gather(None)  # no process may write until all have listed their inputs
        yield journal
        processes.on_main(journal.finish)


def are_unchanged(digests: Mapping[str, str], folder: Path) -> bool:
    return all(digest(folder / name) == before for name, before in digests.items())


def stamp(path: Path) -> tuple[int, int] | None:
    """A file's size and the time of its last change. None if it does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
