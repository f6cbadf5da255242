"""Finds the images of each domain and split, in folders or in tables."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from accelvision_common.api import ImageFile
from accelvision_common.data import (
    SPLIT_OF,
    TITLES,
    UNSPLIT,
    Findings,
    Table,
    ambiguous,
    assign_splits,
    find_files,
    name_splits,
    unknown_layout,
)
from accelvision_common.errors import UserError, require
from cyclegan.config import Layout

_LAYOUTS = {
    "unaligned": "the folders trainA/ and trainB/, and testA and testB to evaluate",
    "aligned": "a folder train/ whose images hold A and B side by side",
}
_HINT = "For other folders, use --domain-a DIR --domain-b DIR, or --layout aligned for images side by side."
_DOMAIN_NAME = re.compile(rf"(?i:(|{'|'.join(SPLIT_OF)}|.*[-_ ])([ab]))|(.*[a-z\d])([AB])")


class Entry(NamedTuple):
    file: ImageFile
    domain: str
    """A, B, or AB for both side by side."""
    source: int = 0
    """The number of its source. Files pair by name only within a source."""

    @property
    def group(self) -> str:
        """The name that the two files of a pair share."""
        name = str(PurePosixPath(self.file.name).with_suffix("")).removesuffix("_A").removesuffix("_B")
        return f"{name}/{self.source}" if self.source else name


class _Folder(NamedTuple):
    """The images of one domain that lie below `path`."""

    path: Path
    domain: str
    files: list[Path]
    part: str = ""
    """Its name without the domain, such as `train` for trainA and for train/A."""


def from_domains(a: Path, b: Path, findings: Findings) -> dict[str, list[Entry]]:
    """The splits of --domain-a and --domain-b."""
    first, second = a.resolve(), b.resolve()
    require(
        not first.is_relative_to(second) and not second.is_relative_to(first),
        f"--domain-a {a} and --domain-b {b} must be two folders, and neither may be inside the other.",
    )
    folders = [_Folder(path, side, find_files(path) if path.is_dir() else []) for path, side in ((a, "A"), (b, "B"))]
    for folder in folders:
        require(folder.files, f"--domain-{folder.domain.lower()} {folder.path} is not a folder of images.")
    return _entries(_by_split(folders, {}), findings)


def from_folder(root: Path, layout: Layout, paired: bool, findings: Findings) -> dict[str, list[Entry]]:
    """Where both layouts are present, images side by side are read if pairs are wanted, and else the domain folders."""
    files = find_files(root) if root.is_dir() else []
    folders = _folders(root, files, layout)
    splits = name_splits({folder.part for folder in folders})
    aligned = [folder for folder in folders if folder.domain == "AB"]
    unaligned = [folder for folder in folders if folder.domain != "AB"]
    if layout == "auto" and not unaligned and not splits and not name_splits([root.absolute().name]):
        _refuse_subfolders([_Folder(root, "AB", files)], {})
        raise unknown_layout(root, "CycleGAN data", _LAYOUTS, _HINT)
    if layout != "unaligned" and not splits and (layout == "aligned" or not unaligned):
        aligned = [_Folder(root, "AB", files)] if files else []
    elif unaligned:  # other folders beside the domain folders, such as results, do not hold pairs
        aligned = [folder for folder in aligned if folder.part in splits]
    if "train" in (splits.get(folder.part) for folder in [*aligned, *unaligned]):
        unaligned = [folder for folder in unaligned if folder.part]  # plain A and B are the source of the splits

    side_by_side = _by_split(aligned if layout != "unaligned" else [], splits)
    separate = _by_split(unaligned if layout != "aligned" else [], splits)
    preferred, other = (side_by_side, separate) if paired else (separate, side_by_side)
    # Two layouts that both have training data are two whole data sets, whose splits must not be mixed.
    chosen = preferred if "train" in preferred and "train" in other else other | preferred
    used = [folder for group in chosen.values() for folder in group]
    if not used:
        raise unknown_layout(root, "CycleGAN data", _LAYOUTS, _HINT)
    _require_counterparts(used)
    _refuse_unnamed_splits(used, splits)
    if layout == "auto":
        _refuse_subfolders([folder for folder in used if folder.domain == "AB"], splits)
    unused = set(files).difference(*(folder.files for folder in used))
    findings.skip(sorted(unused), "not in a folder of the layout that is read (see --layout)", "images")
    return _entries(chosen, findings)


def _folders(root: Path, files: Sequence[Path], layout: Layout) -> list[_Folder]:
    """A domain's folder is named like trainA, train_A, train/A or A. Any other may hold images side by side."""
    found: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    for file in files:
        top, *below = file.relative_to(root).parts
        if below and (match := _DOMAIN_NAME.fullmatch(top)):
            part, domain = (group for group in match.groups() if group is not None)
            found[root / top, domain.upper(), part.rstrip("-_ ")].append(file)
        elif len(below) > 1 and below[0].upper() in ("A", "B") and layout != "aligned":
            found[root / top / below[0], below[0].upper(), top].append(file)
        elif below:
            found[root / top, "AB", top].append(file)
    return [_Folder(path, domain, files, part) for (path, domain, part), files in found.items()]


def _by_split(folders: Iterable[_Folder], splits: Mapping[str, str]) -> dict[str, list[_Folder]]:
    """A domain's folder that names no split may have splits inside it, as A/train and A/test."""
    found = defaultdict(list)
    for folder in folders:
        if folder.part or folder.domain == "AB":
            found[splits.get(folder.part, UNSPLIT)].append(folder)
            continue
        inner = assign_splits({file.parent for file in folder.files}, folder.path, strict=False)
        if UNSPLIT in inner.values() and len(set(inner.values())) > 1:
            other = min(path for path in inner if inner[path] == UNSPLIT)
            raise UserError(
                f"{folder.path} has named splits, and also images that are in none, in {other}. "
                "Name the folders to use with --domain-a and --domain-b, which take several."
            )
        for split in sorted(set(inner.values())):
            found[split].append(folder._replace(files=[file for file in folder.files if inner[file.parent] == split]))
    return found


def _entries(splits: Mapping[str, Sequence[_Folder]], findings: Findings) -> dict[str, list[Entry]]:
    entries = defaultdict[str, list[Entry]](list)
    for split, folders in splits.items():
        for path, domain, files, _ in folders:
            entries[split] += [Entry(ImageFile(file.relative_to(path).as_posix(), file), domain) for file in files]
            kind = "A and B side by side" if domain == "AB" else f"domain {domain}"
            place = os.path.commonpath([file.parent for file in files]) or "."
            findings.readings[place] = kind if split == UNSPLIT else f"{kind}, {TITLES[split]} data"
    return entries


def _require_counterparts(folders: Sequence[_Folder]) -> None:
    present = {(folder.part.lower(), folder.domain) for folder in folders}
    for folder in folders:
        other = {"A": "B", "B": "A", "AB": "AB"}[folder.domain]
        require(
            (folder.part.lower(), other) in present,
            f"{folder.path} has no counterpart for domain {other} with images beside it. {_HINT}",
        )


def _refuse_unnamed_splits(folders: Sequence[_Folder], splits: Mapping[str, str]) -> None:
    """Refuses several sets of data of which one names no split, such as extraA and extraB beside trainA and trainB."""
    unnamed = [folder for folder in folders if folder.part and folder.part not in splits]
    if not unnamed or len({folder.part for folder in folders}) == 1:
        return

    def arguments(chosen: Sequence[_Folder]) -> list[str]:
        flags = {"--domain-a": "A", "--domain-b": "B", "--layout aligned --data": "AB"}
        values = {flag: [str(one.path) for one in chosen if one.domain == domain] for flag, domain in flags.items()}
        return [word for flag, paths in values.items() if paths for word in (*flag.split(), *paths)]

    named = [folder for folder in folders if folder not in unnamed]
    first = [folder for folder in folders if folder.part == unnamed[0].part]
    raise ambiguous(
        f"{unnamed[0].path} names no split, so it is unclear whether to train on it. (To score it, give it to "
        "--val-data or --test-data.)",
        {
            "training on it too": arguments(folders),
            "leaving it out" if named else "it alone": arguments(named or first),
        },
    )


def _refuse_subfolders(folders: Sequence[_Folder], splits: Mapping[str, str]) -> None:
    """Refuses train/horses with train/zebras, which could be two domains or two folders of images side by side."""
    inside = {
        path: sorted({parts[0] for file in files if (parts := file.parent.relative_to(path).parts)})
        for path, _, files, _ in sorted(folders, key=lambda folder: splits.get(folder.part) != "train")
    }
    if first := next((path for path, names in inside.items() if len(names) > 1), None):
        both = inside[first][:2]
        a, b = ([path / name for path, names in inside.items() if set(both) <= set(names)] for name in both)
        root = first.parent if splits else first
        raise ambiguous(
            f"{first} has images in several folders ({', '.join(inside[first][:6])}).",
            {
                f"translating between {' and '.join(both)}": ["--domain-a", *a, "--domain-b", *b],
                "images that each hold A and B side by side": ["--data", root, "--layout", "aligned"],
            },
        )


def from_table(table: Table, layout: Layout) -> list[Entry]:
    if {"imageA", "imageB"} <= set(table.columns):
        return [Entry(file, side) for side in "AB" for file in table.images(f"image{side}")]
    if "pair" in table.columns or layout == "aligned":
        return [Entry(file, "AB") for file in table.images("pair" if "pair" in table.columns else "image")]
    table.require_columns("image", "domain")
    entries = []
    for file, value in zip(table.images("image"), table.values("domain"), strict=True):
        entries.append(Entry(file, side := str(value).strip().upper()))
        require(side in ("A", "B"), f"{file.location}: the domain is {value!r}, and must be A or B.")
    return entries
