"""Finding a user's files."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".png", ".pgm", ".ppm", ".tif", ".tiff", ".webp"})


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Files with these suffixes, in any letter case and at any depth, sorted by path."""
    found = (path for path in _walk(folder, set()) if path.suffix.lower() in suffixes)
    return sorted(found, key=Path.as_posix)


def _walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back to a folder above
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                yield from _walk(Path(entry.path), ancestors | {real})
            elif entry.is_file() or entry.is_symlink():  # a broken link is named later; a pipe would never be read
                yield Path(entry.path)


def subfolder(parent: Path, *names: str) -> Path | None:
    """The first of these folders that `parent` has, in any letter case."""
    if not parent.is_dir():
        return None
    present = {path.name.lower(): path for path in sorted(parent.iterdir()) if path.is_dir()}
    return next((present[name.lower()] for name in names if name.lower() in present), None)
