"""List files, which name an image and its mask on each line, or only the ids of one split."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath

from accelvision_common.api import BadSample
from accelvision_common.data import (
    SPELLINGS,
    SPLIT_OF,
    Findings,
    Missing,
    PathResolver,
    assign_splits,
    mark_used,
    name_splits,
    subfolder,
)
from accelvision_common.errors import UserError
from accelvision_common.io import read_text
from refinenet.data.naming import MASK_SUFFIXES, mask_likeness
from refinenet.data.records import Entries, Pair, by_split

LIST_FOLDERS = ("splits", "split", "lists", "imagesets")
_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(MASK_SUFFIXES))
# A path may hold spaces and commas, so its end is found by its suffix.
_TWO_PATHS = re.compile(rf"(.+?(?:{_SUFFIX}))[\s,;|]+(.+?(?:{_SUFFIX}))(?:[\s,;|].*)?", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"^\d+[\t,;]\s*")  # as pandas writes its index


def text_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.[tT][xX][tT]") if not path.name.startswith("."))


def lists_pairs(path: Path) -> bool:
    return any(_split(line) for _, line in numbered_lines(path))


def divide_by_lists(files: Sequence[Path], read: Callable[[Path], Entries], findings: Findings) -> dict[str, Entries]:
    """The splits of the list files in one folder. It is empty if none of them names a split.

    Beside train.txt, a list such as trainval.txt or train_small.txt is used only for what the others lack.
    """
    lists = {}
    for file in files:
        if file.stem.lower() in SPLIT_OF:
            lists[file] = read(file)
            continue
        with suppress(UserError):  # such as a README in another encoding
            if any(isinstance(one, Pair) for one in read(file)):
                lists[file] = read(file)
    named = name_splits([file.name for file in lists])
    if not named:
        return {}
    mark_used(lists)
    scored = {one for file in lists if named.get(file.name) in ("val", "test") for one in lists[file]}
    chosen: dict[Path, Entries] = {}
    listed: set[Pair | BadSample] = set()
    for file in sorted(lists, key=lambda file: (file.stem.lower() not in SPLIT_OF, file.name not in named)):
        entries = lists[file]
        if file.stem.lower() not in SPLIT_OF and named.get(file.name) not in ("val", "test"):
            entries = [one for one in entries if one not in listed and one not in scored]
        if any(isinstance(one, Pair) for one in entries) or file.stem.lower() in SPELLINGS["train"] + SPELLINGS["val"]:
            chosen[file] = entries
            listed.update(entries)
        else:
            findings.skip([file], "it lists no further image with a mask")
    # Without a training list, one that includes the validation samples is the list of all samples.
    whole = [
        file
        for file in chosen
        if file.name not in named and "train" not in named.values() and scored & set(lists[file])
    ]
    splits = assign_splits(chosen.keys() - set(whole), files[0].parent, findings)
    return by_split((splits.get(file, "train"), one) for file, entries in chosen.items() for one in entries)


def id_reader(pairs: Sequence[Pair]) -> Callable[[Path], Entries]:
    """Return a reader for lists with the name or stem of one of these images on each line, with or without folders."""
    by_name = defaultdict(list)
    for pair in pairs:
        for name in {pair.image.name.lower(), Path(pair.image.name).stem.lower()}:
            by_name[name].append(pair)

    def find(file: Path, number: int, line: str) -> Pair | BadSample:
        path = PureWindowsPath(line)
        found = by_name.get(path.name.lower(), [])
        found = [one for one in found if path.parent.name in ("", Path(one.image.location).parent.name)]
        if len(found) > 1 and path.parent.name:
            found = [one for one in found if PureWindowsPath(one.image.location).parent.match(str(path.parent))]
        error = f"{file}, line {number}: {len(found) or 'no'} images with a mask are called {line!r}"
        return found[0] if len(found) == 1 else BadSample(error)

    return cache(lambda file: list(dict.fromkeys(find(file, *line) for line in numbered_lines(file))))


def read_list(path: Path, root: Path | None, findings: Findings) -> Entries:
    """The pairs whose files exist, then an error for every other line but a title or header on top."""
    rows: dict[int, Sequence[str]] = {}
    header, errors = "", []
    mark_used([path])
    for number, line in numbered_lines(path):
        if names := _split(line):
            rows[number] = names
        elif rows or re.search(_SUFFIX, line, re.IGNORECASE):
            errors.append(BadSample(f"{path}, line {number}: needs an image and a mask, with a tab between them"))
        else:
            header = line
    if header and all(_ROW_NUMBER.match(row[0]) for row in rows.values()):
        rows = {number: (_ROW_NUMBER.sub("", row[0]), row[1]) for number, row in rows.items()}
        header = re.sub(r"^(id|idx|index)[\t,;]\s*", "", header, flags=re.IGNORECASE)
    if _has_masks_first(header, list(rows.values())):
        findings.warnings.append(f"{path} lists each mask before its image, so the columns are swapped")
        rows = {number: names[::-1] for number, names in rows.items()}
    names, start = [name for row in rows.values() for name in row], root or path.parent
    # Lists are often kept in a folder of their own, with paths from the one above.
    above = () if root else (Path(os.path.normpath(start / "..")),)
    files = PathResolver(start, MASK_SUFFIXES).resolve(names, start, *above)
    pairs = []
    for number, image, mask in zip(rows, files[::2], files[1::2], strict=True):
        if isinstance(image, Path) and isinstance(mask, Path):
            pairs.append(Pair.of(image, mask))
        else:
            missing = (f"{file}: {file.reason}" for file in (image, mask) if isinstance(file, Missing))
            errors.append(BadSample(f"{path}, line {number}: {'; '.join(missing)}"))
    return [*pairs, *errors]


def divide_by_ids(entries: Entries, root: Path, findings: Findings) -> dict[str, Entries]:
    """The splits that lists of ids make, as mmsegmentation's splits/train.txt does."""
    read = id_reader([one for one in entries if isinstance(one, Pair)])
    for folder in (root, subfolder(root, *LIST_FOLDERS) or root):
        if splits := divide_by_lists(text_files(folder), read, findings):
            listed = {one for own in splits.values() for one in own}
            return {"train": [one for one in entries if one not in listed], **splits}
    return {"train": entries}


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield numbered lines, without comments, empty lines or a spreadsheet's empty rows."""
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
    """Whether masks come before images, according to the header or else to the paths on every line."""

    def order(names: Sequence[str]) -> int:
        first, second = (mask_likeness(PureWindowsPath(name)) for name in names[:2])
        return (first > second) - (first < second)

    columns = re.split(r"\s*[\t,;|]\s*", header)
    stated = order(columns) if len(columns) > 1 else 0
    return stated > 0 if stated else bool(rows) and all(order(row) > 0 for row in rows)
