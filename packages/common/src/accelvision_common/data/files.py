"""Finds a user's files, and keeps count of those that are not used."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from accelvision_common.media.images import ImageFile
from accelvision_common.storage.layout import CONFIG, RunLayout

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png"}
    | {".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)

# Files of these types are not reported as unread, because readers open them by name and not through `find_files`.
_READ_BY_NAME = {"", ".cache", ".csv", ".db", ".html", ".ini", ".json", ".log", ".mat", ".md", ".names", ".pickle"}
_READ_BY_NAME |= {".py", ".safetensors", ".sh", ".txt", ".xml", ".yaml", ".yml", *IMAGE_SUFFIXES}


def skipped_line(files: Collection[Path | str], reason: str, noun: str = "files") -> str:
    first = next(iter(files))
    subject = f"{len(files):,} {noun}, such as {first}, are" if len(files) > 1 else f"{first} is"
    return f"{subject} skipped: {reason}"


@dataclass
class Scan:
    """The files that `find_files` has seen within `scanning`, and what happened to them."""

    seen: set[Path] = field(default_factory=set)
    taken: set[Path] = field(default_factory=set)
    """Files with a suffix that a reader asked for."""
    used: set[Path] = field(default_factory=set)
    """Files that a reader has used, or has itself reported as skipped."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """Files and folders that are not used, each with the reason."""

    def warnings(self, exempt: Collection[str] = _READ_BY_NAME) -> list[str]:
        """A line for each reason. Files that no reader asked for are counted too, unless their suffix is `exempt`."""
        by_reason = defaultdict(list)
        for path, reason in sorted(self.skipped.items()):
            by_reason[reason].append(path)
        unread = sorted(one for one in self.seen - self.taken - set(self.skipped) if one.suffix.lower() not in exempt)
        if unread:
            kinds = Counter(path.suffix.lower() or "without a suffix" for path in unread).most_common()
            by_reason[f"types that are not read ({', '.join(f'{n:,} {suffix}' for suffix, n in kinds)})"] = unread
        return [skipped_line(paths, reason) for reason, paths in by_reason.items()]


_SCAN: ContextVar[Scan | None] = ContextVar("scan", default=None)


@contextmanager
def scanning() -> Iterator[Scan]:
    """Count the files that readers leave out. A nested call continues the outer scan."""
    token = _SCAN.set(scan := _SCAN.get() or Scan())
    try:
        yield scan
    finally:
        _SCAN.reset(token)


def mark_used(files: Iterable[Path]) -> None:
    """Tell the current `scanning` that these files are used or have been reported, so that it need not count them."""
    (_SCAN.get() or Scan()).used.update(files)


def find_files(
    folder: Path,
    suffixes: Collection[str] | None = IMAGE_SUFFIXES,
    on_error: Callable[[Path, str], object] | None = None,
) -> list[Path]:
    """Files with these suffixes (all files for None), in any letter case and at any depth, sorted by path.

    Hidden files and run folders are left out. `on_error` gets each folder that cannot be read, and the reason.
    """
    scan = _SCAN.get() or Scan()
    files = list(_walk(folder, set(), scan, on_error or scan.skipped.__setitem__))
    found = [path for path in files if suffixes is None or path.suffix.lower() in suffixes]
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
        results = [folder] if ancestors and not run.holds_its_data() else run.own_entries()
        scan.skipped.update(dict.fromkeys(results, "the results of a training run are not data"))
        if folder in results:
            return
        left_out.update(results)
    for entry in entries:
        path = Path(entry.path)
        if entry.name.startswith(".") or path in left_out:
            continue
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file() or entry.is_symlink()  # reading a pipe would block
        except OSError as error:  # such as a link to itself
            is_folder, is_file = False, bool(path.suffix)  # the reader reports a broken link
            if not is_file:
                on_error(path, error.strerror or str(error))
        if is_folder:
            yield from (file for file in _walk(path, ancestors | {real}, scan, on_error) if file not in left_out)
        elif is_file:
            yield path


def subfolder(parent: Path, *names: str) -> Path | None:
    """The first of these folders that `parent` has, in any letter case."""
    try:
        present = {path.name.lower(): path for path in sorted(parent.iterdir()) if os.path.isdir(path)}  # noqa: PTH112
    except OSError:
        return None
    return next((present[name.lower()] for name in names if name.lower() in present), None)


def find_images(folder: Path) -> list[ImageFile]:
    return [ImageFile(path.relative_to(folder).as_posix(), path) for path in find_files(folder)]
