"""Images whose labels are side files, and the text files that list such images."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from accelvision_common.api import BadSample
from accelvision_common.data import IMAGE_SUFFIXES, PathResolver, mark_used
from accelvision_common.errors import require
from accelvision_common.io import read_text
from face3d.data.points import PTS
from face3d.data.records import Entry, Listing
from face3d.data.side_files import LABEL_SUFFIXES, LANDMARKS, MASKS, SideFiles


def with_side_files(images: Sequence[tuple[str, Path]], side_files: SideFiles) -> Listing:
    """An entry, or an error, for each pair of a sample's name and its image."""
    labels = [side_files.label_of(image) for _, image in images]
    claims, listing = Counter(labels), Listing()
    for (name, image), label in zip(images, labels, strict=True):
        if label is None:
            listing.append(BadSample(f"{image}: has no landmarks/{image.stem}.txt"))
        elif claims[label] > 1:
            own = image.name + label.suffix
            listing.append(BadSample(f"{image}: shares {label.name} with another image. Name its own {own}"))
        else:
            listing.append(Entry.of_files(name, image, label, side_files.mask_of(image)))
    return listing


def from_list(path: Path, root: Path | None) -> Listing:
    """Each line names a mask, as in the original's masks.txt, or an image or a landmark file."""
    mark_used([path])
    lines = [line.strip().strip('"').replace("\\", "/") for line in read_text(path).split("\n")]
    names = {number: line for number, line in enumerate(lines, start=1) if line and not line.startswith("#")}
    side_files, suffixes = SideFiles(), {*IMAGE_SUFFIXES, *LABEL_SUFFIXES}
    first = next((number for number, name in names.items() if Path(name).suffix.lower() in suffixes), None)
    require(first, f"{path} lists no images or masks.")
    names = {number: name for number, name in names.items() if number >= (first or 0)}  # skips a heading

    def image_at(listed: Path) -> Path | None:
        if listed.parent.name.lower() in (*MASKS, *LANDMARKS):
            return side_files.image_of(listed)
        if listed.suffix.lower() == PTS:
            return side_files.image_of(listed, beside=True)
        return listed if os.path.isfile(listed) else None  # noqa: PTH113 - unlike Path.is_file, it never raises

    if root is None:
        candidates, sample = [*path.absolute().parents, Path()], list(names.values())[:20]
        root = next((base for base in candidates if any(image_at(base / name) for name in sample)), None)
    root = root or _default_root(path)
    images = {number: image_at(root / name) for number, name in names.items()}
    reasons: dict[int, str] = {}
    if not all(images.values()):  # the paths may be those of another machine
        for number, file in zip(names, PathResolver(root, suffixes).resolve(list(names.values())), strict=True):
            if isinstance(file, Path):
                images[number] = images[number] or image_at(file)
            elif "none of that name" not in file.reason:
                reasons[number] = f": {file.reason}"
    require(
        any(images.values()) or reasons,
        f"The files that {path} lists were not found. Give the folder that they are relative to as --data-root.",
    )
    named = [(_sample_name(names[number], image), image) for number, image in images.items() if image]
    return with_side_files(named, side_files) + [
        BadSample(f"{path}, line {number}: there is no image for {names[number]}{reasons.get(number, '')}")
        for number, image in images.items()
        if image is None
    ]


def _default_root(path: Path) -> Path:
    """The original keeps its lists in datalist/SPLIT, beside its data sets."""
    return next((above.parent for above in path.absolute().parents[:2] if above.name == "datalist"), path.parent)


def _sample_name(listed: str, image: Path) -> str:
    folder = Path(listed).parent
    return ((folder.parent if folder.name.lower() in (*MASKS, *LANDMARKS) else folder) / image.name).as_posix()
