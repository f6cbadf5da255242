"""Finding the photos of each split and their labels: in folders, in the original's lists, or in tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES, find_files, subfolder
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.splits import split_folders
from accelvision_common.data.tables import Table
from accelvision_common.data.text import read_text
from accelvision_common.errors import require
from face3d.data.photos import Entry

LANDMARKS, DETECTIONS = ("landmarks",), ("detections",)
MASKS = ("mask", "masks")

Listing = list[Entry | BadSample]


class Companions:
    """Finds the files that go with a photo `x.jpg`, such as `landmarks/x.txt`, in any letter case."""

    def __init__(self) -> None:
        self._files = cache(self._list)  # each folder is listed once

    def find(self, photo: Path, folders: tuple[str, ...], suffixes: Iterable[str] = (".txt",)) -> Path | None:
        """`x.jpg.txt` comes before `x.txt`, so that photos which share a stem can each have their own."""
        named = self._files(photo.parent, folders, frozenset(suffixes))
        keys = (photo.name, photo.name.lower(), photo.stem, photo.stem.lower())
        return next((named[key] for key in keys if key in named), None)

    def photo_of(self, companion: Path) -> Path | None:
        named = self._files(companion.parent.parent, (), IMAGE_SUFFIXES)
        keys = (companion.name, companion.stem, companion.stem.lower())
        return next((named[key] for key in keys if key in named), None)

    def is_mask(self, picture: Path) -> bool:
        return picture.parent.name.lower() in MASKS and self.photo_of(picture) is not None

    @staticmethod
    def _list(parent: Path, folders: tuple[str, ...], suffixes: frozenset[str]) -> dict[str, Path]:
        folder = subfolder(parent, *folders) if folders else parent
        if folder is None or not folder.is_dir():
            return {}
        files = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in suffixes]
        return {key: path for spell in (str.lower, str) for path in files for key in map(spell, (path.stem, path.name))}


def find_splits(path: Path, root: Path | None) -> dict[str, Listing]:
    """`root` is where the paths in a list start from."""
    if path.is_file():
        require(
            path.suffix.lower() not in IMAGE_SUFFIXES,
            f"{path} is one photo. Give its folder, which needs the labels in landmarks/.",
        )
        return {"train": _from_list(path, root)}
    folders = split_folders(path)
    splits = {split: _from_folder(folder) for split, folder in folders.items()}
    if "train" not in splits and (not splits or subfolder(path, *LANDMARKS)):
        splits["train"] = _from_folder(path, without=list(folders.values()))
    return splits


def _from_folder(root: Path, without: Sequence[Path] = ()) -> Listing:
    files = [path for path in find_files(root, {*IMAGE_SUFFIXES, ".txt"}) if not set(without) & set(path.parents)]
    labels = [path for path in files if path.suffix.lower() == ".txt" and path.parent.name.lower() in LANDMARKS]
    require(
        labels,
        f"{root} has no landmarks: each photo x.jpg needs its 68 points in landmarks/x.txt beside it. "
        "`face3d label` writes model-labelled ones.",
    )
    companions = Companions()
    photos = [path for path in files if path.suffix.lower() != ".txt" and path.parent.name.lower() not in MASKS]
    listing = _paired([(photo.relative_to(root).as_posix(), photo) for photo in photos], companions)
    claimed = {companions.find(photo, LANDMARKS) for photo in photos}
    return listing + [BadSample(f"{path}: has no photo") for path in labels if path not in claimed]


def _from_list(path: Path, root: Path | None) -> Listing:
    """Each line names a mask, as in the original's masks.txt; or a photo, or a landmark file."""
    lines = [line.strip().strip('"').replace("\\", "/") for line in read_text(path).split("\n")]
    names = {number: line for number, line in enumerate(lines, start=1) if line and not line.startswith("#")}
    suffixes = {*IMAGE_SUFFIXES, ".txt"}
    first = next((number for number, name in names.items() if Path(name).suffix.lower() in suffixes), None)
    require(first, f"{path} lists no photos or masks.")
    names = {number: name for number, name in names.items() if number >= (first or 0)}  # less a heading
    companions = Companions()

    def photo_at(listed: Path) -> Path | None:
        if listed.parent.name.lower() in (*MASKS, *LANDMARKS):
            return companions.photo_of(listed)
        return listed if listed.is_file() else None

    if root is None:
        candidates, sample = [*path.absolute().parents, Path()], list(names.values())[:20]
        root = next((base for base in candidates if any(photo_at(base / name) for name in sample)), None)
    require(root, f"The files that {path} lists were not found. Give the folder that they start from as --data-root.")
    photos = {number: photo_at(Path(root or "", name)) for number, name in names.items()}
    named = [(_name_of(names[number], photo), photo) for number, photo in photos.items() if photo]
    listing = _paired(named, companions)
    lost = (number for number, photo in photos.items() if photo is None)
    return listing + [BadSample(f"{path}, line {number}: there is no photo for {names[number]}") for number in lost]


def _name_of(listed: str, photo: Path) -> str:
    folder = Path(listed).parent
    return ((folder.parent if folder.name.lower() in (*MASKS, *LANDMARKS) else folder) / photo.name).as_posix()


def _paired(photos: Sequence[tuple[str, Path]], companions: Companions) -> Listing:
    labels = {photo: companions.find(photo, LANDMARKS) for _, photo in photos}
    claims = Counter(labels.values())
    listing: Listing = []
    for name, photo in photos:
        label, mask = labels[photo], companions.find(photo, MASKS, IMAGE_SUFFIXES)
        if label is None:
            listing.append(BadSample(f"{photo}: has no landmarks/{photo.stem}.txt"))
        elif claims[label] > 1:
            listing.append(BadSample(f"{photo}: shares {label.name} with another photo. Name its own {photo.name}.txt"))
        else:
            listing.append(Entry(ImageFile(name, photo), label, ImageFile(name, mask) if mask else None))
    return listing


def from_table(table: Table) -> list[Entry]:
    table.require_columns("image", "landmarks")
    masks: Sequence[ImageFile | None] = [None] * len(table)
    if "mask" in table.columns:
        given = table.rows.with_format("arrow")[:]["mask"].is_valid().to_pylist()
        masks = [mask if present else None for mask, present in zip(table.images("mask"), given, strict=True)]
    return [Entry(*row) for row in zip(table.images("image"), table.values("landmarks"), masks, strict=True)]
