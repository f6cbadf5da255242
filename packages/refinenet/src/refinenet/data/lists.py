"""List files, which name a picture and its mask on each line."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES
from accelvision_common.data.text import read_text

MASK_SUFFIXES = IMAGE_SUFFIXES | {".mat"}

_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(MASK_SUFFIXES))
# A path may hold spaces and commas, so it is its suffix that ends it.
_TWO_PATHS = re.compile(rf"(.+?(?:{_SUFFIX}))[\s,;|]+(.+?(?:{_SUFFIX}))(?:[\s,;|].*)?", re.IGNORECASE)


def read_list(path: Path, root: Path | None, findings: Findings) -> list[tuple[Path, Path]]:
    """The pairs whose files exist. Every other line is added to the errors, but for a title or header on top."""
    pairs, has_begun = [], False
    for number, line in numbered_lines(path):
        names = _split(line)
        if names is None:
            if has_begun or re.search(_SUFFIX, line, re.IGNORECASE):
                findings.errors.append(f"{path}, line {number}: needs a picture and a mask, with a tab between them")
            continue
        has_begun = True
        image, mask = (_locate(name, root or path.parent) for name in names)
        if missing := [str(file) for file in (image, mask) if not os.path.isfile(file)]:  # noqa: PTH113 - never raises
            findings.errors.append(f"{path}, line {number}: there is no {' and no '.join(missing)}")
        else:
            pairs.append((image, mask))
    return pairs


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Lines with their numbers, less comments and those that are empty, or a spreadsheet's empty rows."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if (line := line.strip().strip(",;").strip()) and not line.startswith("#"):
            yield number, line


def _split(line: str) -> Sequence[str] | None:
    if line.startswith('"') or line.endswith('"'):
        for delimiter in "\t,; ":
            cells = [cell for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if cell]
            if len(cells) >= 2 and all(Path(cell).suffix.lower() in MASK_SUFFIXES for cell in cells[:2]):
                return cells[:2]
    parts = _TWO_PATHS.fullmatch(line)
    return parts.groups() if parts else None


def _locate(name: str, root: Path) -> Path:
    path = root / name
    return root / PureWindowsPath(name).as_posix() if "\\" in name and not os.path.isfile(path) else path  # noqa: PTH113
