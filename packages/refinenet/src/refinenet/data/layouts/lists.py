"""List files, which name a picture and its mask on each line, or only the ids of one split."""

import csv
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath, PureWindowsPath

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES, subfolder
from accelvision_common.data.images import BadSample
from accelvision_common.data.paths import Missing, PathResolver
from accelvision_common.data.splits import SPELLINGS
from accelvision_common.data.text import read_text
from refinenet.data.layouts.naming import MASK_SUFFIXES, mask_likeness, named_file
from refinenet.data.pairs import Entries, Pair

_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(MASK_SUFFIXES))
# A path may hold spaces and commas, so it is its suffix that ends it.
_TWO_PATHS = re.compile(rf"(.+?(?:{_SUFFIX}))[\s,;|]+(.+?(?:{_SUFFIX}))(?:[\s,;|].*)?", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"^\d+[\t,;]\s*")  # as pandas writes its index


def split_lists(folder: Path) -> dict[str, Path]:
    """train.txt, val.txt and test.txt, in any spelling."""
    files = {split: named_file(folder, *(f"{name}.txt" for name in names)) for split, names in SPELLINGS.items()}
    return {split: file for split, file in files.items() if file}


def lists_pairs(path: Path) -> bool:
    return any(_split(line) for _, line in numbered_lines(path))


def read_list(path: Path, root: Path | None, findings: Findings, data_version: int = 2) -> Entries:
    """The pairs whose files exist, then an error for every other line but a title or header on top."""
    rows: dict[int, Sequence[str]] = {}
    header, errors = "", []
    for number, line in numbered_lines(path):
        if names := _split(line):
            rows[number] = names
        elif rows or re.search(_SUFFIX, line, re.IGNORECASE):
            errors.append(BadSample(f"{path}, line {number}: needs a picture and a mask, with a tab between them"))
        else:
            header = line
    if data_version > 1 and header and all(_ROW_NUMBER.match(row[0]) for row in rows.values()):
        rows = {number: (_ROW_NUMBER.sub("", row[0]), row[1]) for number, row in rows.items()}
        header = re.sub(r"^(id|idx|index)[\t,;]\s*", "", header, flags=re.IGNORECASE)
    if data_version > 1 and _has_masks_first(header, list(rows.values())):
        findings.warnings.append(f"{path} lists each mask before its picture, and is read so")
        rows = {number: names[::-1] for number, names in rows.items()}
    names, start = [name for row in rows.values() for name in row], root or path.parent
    if data_version > 1:
        # Lists are often kept in a folder of their own, with paths from the one above.
        above = () if root else (Path(os.path.normpath(start / "..")),)
        files = PathResolver(start, MASK_SUFFIXES).resolve(names, start, *above)
    else:
        files = [_as_written(name, start) for name in names]
    pairs = []
    for number, image, mask in zip(rows, files[::2], files[1::2], strict=True):
        if isinstance(image, Path) and isinstance(mask, Path):
            pairs.append(Pair.of(image, mask))
        else:
            missing = (f"{file}: {file.reason}" for file in (image, mask) if isinstance(file, Missing))
            errors.append(BadSample(f"{path}, line {number}: {'; '.join(missing)}"))
    return [*pairs, *errors]


def divide_by_ids(entries: Entries, root: Path, findings: Findings) -> Mapping[str, Entries]:
    """The splits that lists of ids or of pictures make, as mmsegmentation's splits/train.txt does."""
    lists = split_lists(root) or split_lists(subfolder(root, "splits", "split", "lists", "ImageSets") or root)
    if not lists:
        return {"train": entries}
    pairs = {pair.image.source: pair for pair in entries if isinstance(pair, Pair)}
    by_id: dict[str, list[Pair]] = {}
    for pair in pairs.values():
        for name in dict.fromkeys((pair.image.name, Path(pair.image.name).stem)):
            by_id.setdefault(name, []).append(pair)
    splits: dict[str, list[Pair | BadSample]] = {split: [] for split in lists}
    for split, file in lists.items():
        for number, line in numbered_lines(file):
            path = PureWindowsPath(line)
            found = [pair for pair in by_id.get(path.name, ()) if _ends_in(pair, path)]
            error = f"{file}, line {number}: {len(found) or 'no'} pictures with a mask are called {line}"
            splits[split].append(found[0] if len(found) == 1 else BadSample(error))
    listed = {entry for own in splits.values() for entry in own}
    rest = [entry for entry in entries if entry not in listed]
    if "train" not in splits:
        return {"train": rest, **splits}
    if rest:
        findings.warnings.append(f"{len(rest)} pictures of {root} are in none of its lists: skipped")
    return splits


def _ends_in(pair: Pair, path: PurePath) -> bool:
    """Whether the picture lies in the listed folder, if there is one."""
    return not path.parent.name or Path(pair.image.location).parent.name == path.parent.name


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Lines with their numbers, less comments and those that are empty, or a spreadsheet's empty rows."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if (line := line.strip().strip(",;").strip()) and not line.startswith("#"):
            yield number, line


def _split(line: str) -> Sequence[str] | None:
    if line.startswith('"') or line.endswith('"'):
        for delimiter in "\t,; ":
            with suppress(csv.Error):
                cells = [cell for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if cell]
                if len(cells) >= 2 and all(Path(cell).suffix.lower() in MASK_SUFFIXES for cell in cells[:2]):
                    return cells[:2]
    parts = _TWO_PATHS.fullmatch(line)
    return parts.groups() if parts else None


def _has_masks_first(header: str, rows: Sequence[Sequence[str]]) -> bool:
    """As the header says, else as every line's paths do."""

    def order(names: Sequence[str]) -> int:
        first, second = (mask_likeness(PureWindowsPath(name)) for name in names[:2])
        return (first > second) - (first < second)

    columns = re.split(r"\s*[\t,;|]\s*", header)
    stated = order(columns) if len(columns) > 1 else 0
    return stated > 0 if stated else bool(rows) and all(order(row) > 0 for row in rows)


def _as_written(name: str, root: Path) -> Path | Missing:
    """Under data version 1. A line that a run could not read when it began does not join it later."""
    if not name.lower().endswith((*IMAGE_SUFFIXES, ".mat")):
        return Missing(name, "this run began before files of this type were read")
    places = (root / name, root / PureWindowsPath(name).as_posix())
    return next(filter(os.path.isfile, places), Missing(str(places[0]), "there is no such file"))
