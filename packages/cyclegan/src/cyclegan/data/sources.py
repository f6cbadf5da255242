"""Finding the pictures of each domain and split, in folders or in tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from PIL import Image

from accelvision_common.data.files import subfolder
from accelvision_common.data.images import BadSample, ImageFile, PictureFacts, find_images
from accelvision_common.data.tables import Table, is_table, local_path, read_tables
from accelvision_common.errors import UserError, require
from cyclegan.config import Layout

_FOLDERS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",), "unsplit": ("",)}


@dataclass(frozen=True)
class Photo:
    """A picture of one domain: a file, or one half of it."""

    file: ImageFile
    half: Literal["left", "right"] | None = None

    def facts(self) -> PictureFacts:
        facts = self.file.facts()
        if self.half is not None and facts.size[0] < 2:
            raise BadSample(f"{self.file.location}: too narrow to hold two pictures side by side")
        return facts

    def rgb(self) -> Image.Image:
        image = self.file.rgb()
        if self.half is None:
            return image
        width = image.width // 2
        left = 0 if self.half == "left" else image.width - width
        return image.crop((left, 0, left + width, image.height))


@dataclass(frozen=True)
class Domains:
    """The pictures of one split."""

    a: Sequence[Photo]
    b: Sequence[Photo]
    aligned: bool = False
    """Whether each A shares a file, and in training a crop and a flip, with the B in its place."""
    paired: bool = False
    """Whether each B is the true translation of the A in its place, which gives an L1 score."""


def find_splits(source: str, columns: Sequence[str], layout: Layout, swap: bool) -> dict[str, Domains]:
    """What `source` has of train, val, test and unsplit (plain folders A and B)."""
    if is_table(source):
        splits = {name: _from_table(table, layout) for name, table in read_tables(source, columns).items()}
    else:
        splits = _from_folders(local_path(source), layout)
    return {name: Domains(found.b, found.a, found.aligned) if swap else found for name, found in splits.items()}


def _from_folders(root: Path, layout: Layout) -> dict[str, Domains]:
    splits = {}
    for split, names in _FOLDERS.items():
        a, b = (_domain_folder(root, names, side) for side in "AB")
        together = subfolder(root, *names)
        if (a or b) and layout != "aligned":
            if a is None or b is None:
                raise UserError(f"{a or b} has no counterpart for domain {'B' if a else 'A'} beside it.")
            splits[split] = Domains(_photos(find_images(a)), _photos(find_images(b)))
        elif together and layout != "unaligned":
            splits[split] = _halves(find_images(together))
    require(
        splits,
        f"{root} is not CycleGAN data. It needs the folders trainA and trainB (testA and testB to evaluate), "
        "or a folder train whose pictures hold A and B side by side.",
    )
    return splits


def _domain_folder(root: Path, names: Sequence[str], side: str) -> Path | None:
    """trainA, train_A or train/A."""
    parent = subfolder(root, *names)
    flat = subfolder(root, *(f"{name}{gap}{side}" for name in names for gap in ("", "_")))
    return flat or (subfolder(parent, side) if parent else None)


def _from_table(table: Table, layout: Layout) -> Domains:
    if {"imageA", "imageB"} <= set(table.columns):
        return Domains(_photos(table.images("imageA")), _photos(table.images("imageB")))
    if "pair" in table.columns:
        return _halves(table.images("pair"))
    if layout == "aligned":
        return _halves(table.images("image"))
    table.require_columns("image", "domain")
    domains: dict[str, list[ImageFile]] = {"A": [], "B": []}
    for file, value in zip(table.images("image"), table.values("domain"), strict=True):
        side = str(value).strip().upper()
        require(side in domains, f"{file.location}: the domain is {value!r}, and must be A or B.")
        domains[side].append(file)
    return Domains(_photos(domains["A"]), _photos(domains["B"]))


def _photos(files: Sequence[ImageFile]) -> list[Photo]:
    return [Photo(file) for file in files]


def _halves(files: Sequence[ImageFile]) -> Domains:
    return Domains([Photo(file, "left") for file in files], [Photo(file, "right") for file in files], aligned=True)
