"""Text files that list the photos of a split."""

import os
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES
from accelvision_common.data.paths import PathResolver
from accelvision_common.errors import require
from accelvision_common.io.text import read_text
from accelvision_common.media.images import BadSample
from face3d.data.companions import LABEL_SUFFIXES, LANDMARKS, MASKS, Companions, paired
from face3d.data.points import PTS
from face3d.data.records import Listing


def from_list(path: Path, root: Path | None, companions: Companions) -> Listing:
    """Each line names a mask, as in the original's masks.txt; or a photo, or a landmark file."""
    lines = [line.strip().strip('"').replace("\\", "/") for line in read_text(path).split("\n")]
    names = {number: line for number, line in enumerate(lines, start=1) if line and not line.startswith("#")}
    suffixes = {*IMAGE_SUFFIXES, *LABEL_SUFFIXES}
    first = next((number for number, name in names.items() if Path(name).suffix.lower() in suffixes), None)
    require(first, f"{path} lists no photos or masks.")
    names = {number: name for number, name in names.items() if number >= (first or 0)}  # less a heading

    def photo_at(listed: Path) -> Path | None:
        if listed.parent.name.lower() in (*MASKS, *LANDMARKS):
            return companions.photo_of(listed)
        if listed.suffix.lower() == PTS:
            return companions.photo_of(listed, beside=True)
        return listed if os.path.isfile(listed) else None  # noqa: PTH113 - which never raises

    if root is None:
        candidates, sample = [*path.absolute().parents, Path()], list(names.values())[:20]
        root = next((base for base in candidates if any(photo_at(base / name) for name in sample)), None)
    root = root or _beside_lists(path)
    photos = {number: photo_at(root / name) for number, name in names.items()}
    reasons: dict[int, str] = {}
    if not all(photos.values()):  # the paths of another machine
        for number, file in zip(names, PathResolver(root, suffixes).resolve(list(names.values())), strict=True):
            if isinstance(file, Path):
                photos[number] = photos[number] or photo_at(file)
            elif "none of that name" not in file.reason:
                reasons[number] = f": {file.reason}"
    require(
        any(photos.values()) or reasons,
        f"The files that {path} lists were not found. Give the folder that they start from as --data-root.",
    )
    listing = paired([(_name_of(names[number], photo), photo) for number, photo in photos.items() if photo], companions)
    return listing + [
        BadSample(f"{path}, line {number}: there is no photo for {names[number]}{reasons.get(number, '')}")
        for number, photo in photos.items()
        if photo is None
    ]


def _beside_lists(path: Path) -> Path:
    """The original keeps its lists in datalist/SPLIT, beside its data sets."""
    return next((above.parent for above in path.absolute().parents[:2] if above.name == "datalist"), path.parent)


def _name_of(listed: str, photo: Path) -> str:
    folder = Path(listed).parent
    return ((folder.parent if folder.name.lower() in (*MASKS, *LANDMARKS) else folder) / photo.name).as_posix()
