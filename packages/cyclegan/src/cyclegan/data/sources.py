"""Finding the pictures of each domain and split, in folders or in tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from accelvision_common.data.files import subfolder
from accelvision_common.data.images import ImageFile, find_images
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.data.splits import SPELLINGS, UNSPLIT
from accelvision_common.data.tables import Table
from accelvision_common.errors import UserError, require
from cyclegan.config import Layout

_LAYOUTS = {
    "unaligned": "the folders trainA/ and trainB/, and testA and testB to evaluate",
    "aligned": "a folder train/ whose pictures hold A and B side by side",
}
_SPELLINGS_1 = SPELLINGS | {"train": ("train",), "val": ("val", "valid", "validation")}  # of data version 1


class Entry(NamedTuple):
    file: ImageFile
    domain: str
    """A, B, or AB for both side by side."""


def from_folders(root: Path, layout: Layout, data_version: int) -> dict[str, list[Entry]]:
    splits = {}
    for split, names in {**(_SPELLINGS_1 if data_version == 1 else SPELLINGS), UNSPLIT: ("",)}.items():
        a, b = (_domain_folder(root, names, side) for side in "AB")
        together = subfolder(root, *names)
        if (a or b) and layout != "aligned":
            if a is None or b is None:
                raise UserError(f"{a or b} has no counterpart for domain {'B' if a else 'A'} beside it.")
            splits[split] = _of("A", find_images(a)) + _of("B", find_images(b))
        elif together and layout != "unaligned":
            splits[split] = _of("AB", find_images(together))
    if not splits:
        raise unknown_layout(root, "CycleGAN data", _LAYOUTS)
    return splits


def _domain_folder(root: Path, names: Sequence[str], side: str) -> Path | None:
    """trainA, train_A or train/A."""
    parent = subfolder(root, *names)
    flat = subfolder(root, *(f"{name}{gap}{side}" for name in names for gap in ("", "_")))
    return flat or (subfolder(parent, side) if parent else None)


def from_table(table: Table, layout: Layout) -> list[Entry]:
    if {"imageA", "imageB"} <= set(table.columns):
        return _of("A", table.images("imageA")) + _of("B", table.images("imageB"))
    if "pair" in table.columns or layout == "aligned":
        return _of("AB", table.images("pair" if "pair" in table.columns else "image"))
    table.require_columns("image", "domain")
    entries = []
    for file, value in zip(table.images("image"), table.values("domain"), strict=True):
        entries.append(Entry(file, side := str(value).strip().upper()))
        require(side in ("A", "B"), f"{file.location}: the domain is {value!r}, and must be A or B.")
    return entries


def _of(domain: str, files: Iterable[ImageFile]) -> list[Entry]:
    return [Entry(file, domain) for file in files]
