"""Finding a user's files."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from accelvision_common.storage.layout import CONFIG, LOCK, RunLayout

IMAGE_SUFFIXES = frozenset(
    {
        ".avif",
        ".bmp",
        ".gif",
        ".heic",
        ".heif",
        ".hif",
        ".jfif",
        ".jpe",
        ".jpeg",
        ".jpg",
        ".pbm",
        ".pgm",
        ".png",
        ".pnm",
    }
    | {".ppm", ".tif", ".tiff", ".webp"}
)

# What lies beside the samples of a data set, or is read by name rather than found.
_PAPERWORK = {"", ".cache", ".csv", ".db", ".html", ".ini", ".json", ".log", ".mat", ".md", ".names", ".pickle", ".py"}
_PAPERWORK |= {".safetensors", ".sh", ".txt", ".xml", ".yaml", ".yml"}


@dataclass
class Scan:
    """What the calls of `find_files` within `scanning` have met."""

    seen: set[Path] = field(default_factory=set)
    taken: set[Path] = field(default_factory=set)
    skipped: dict[Path, str] = field(default_factory=dict)
    """Folders and links, each with the reason."""

    def warnings(self) -> list[str]:
        lines = [f"{path} is skipped: {reason}" for path, reason in sorted(self.skipped.items())]
        known = _PAPERWORK | IMAGE_SUFFIXES
        if unread := sorted(path for path in self.seen - self.taken if path.suffix.lower() not in known):
            kinds = Counter(path.suffix.lower() for path in unread).most_common(5)
            counts = ", ".join(f"{count:,} {suffix}" for suffix, count in kinds)
            lines.append(
                f"{len(unread):,} files are skipped, as types that are not read ({counts}), such as {unread[0]}"
            )
        return lines


_SCAN: ContextVar[Scan | None] = ContextVar("scan", default=None)


@contextmanager
def scanning() -> Iterator[Scan]:
    """Keep account of what a task's readers leave out, which they then need not report themselves."""
    token = _SCAN.set(scan := Scan())
    try:
        yield scan
    finally:
        _SCAN.reset(token)


def find_files(
    folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, on_error: Callable[[Path, str], object] | None = None
) -> list[Path]:
    """Files with these suffixes, in any letter case and at any depth, sorted by path.

    Hidden files and runs are left out. `on_error` gets each folder that cannot be read, and the reason.
    """
    scan = _SCAN.get() or Scan()
    files = list(_walk(folder, set(), scan, on_error or scan.skipped.__setitem__))
    found = [path for path in files if path.suffix.lower() in suffixes]
    scan.seen.update(files)
    scan.taken.update(found)
    return sorted(found, key=Path.as_posix)


def _walk(folder: Path, ancestors: set[str], scan: Scan, on_error: Callable[[Path, str], object]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back to a folder above
        return
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError as error:
        on_error(folder, error.strerror or str(error))
        return
    run, left_out = RunLayout(folder), {folder / "__MACOSX"}
    if any(entry.name == CONFIG for entry in entries) and run.is_run():
        if ancestors and not run.holds_its_data():
            return
        left_out.update(run.own_entries())
    for entry in entries:
        path = Path(entry.path)
        if entry.name.startswith(".") or path in left_out:
            continue
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file() or entry.is_symlink()  # a pipe would never be read
        except OSError as error:  # such as a link to itself
            is_folder, is_file = False, bool(path.suffix)  # a broken link is named by whatever reads it
            if not is_file:
                on_error(path, error.strerror or str(error))
        if is_folder and not _holds_results(path, scan):
            yield from (file for file in _walk(path, ancestors | {real}, scan, on_error) if file not in left_out)
        elif is_file and not is_folder:
            yield path


def _holds_results(folder: Path, scan: Scan) -> bool:
    """`runs` is where we write by default, as other tools do. One without a run of ours may be meant as data."""
    if folder.name != "runs":
        return False
    if any(folder.glob(f"*/{LOCK}")) or any(RunLayout(inner).is_run() for inner in folder.glob("*/")):
        return True
    scan.skipped[folder] = "a folder of this name is taken to hold results. Rename it if it holds data"
    return True


def subfolder(parent: Path, *names: str) -> Path | None:
    """The first of these folders that `parent` has, in any letter case."""
    try:
        present = {path.name.lower(): path for path in sorted(parent.iterdir()) if os.path.isdir(path)}  # noqa: PTH112
    except OSError:
        return None
    return next((present[name.lower()] for name in names if name.lower() in present), None)
