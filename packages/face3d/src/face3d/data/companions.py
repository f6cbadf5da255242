"""The files that go with a photo, and are named after it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES, subfolder
from accelvision_common.media.images import BadSample, ImageFile
from face3d.data.points import PTS
from face3d.data.records import Entry, Listing, label_in_file

LANDMARKS, DETECTIONS = ("landmarks",), ("detections",)
LABEL_SUFFIXES = (".txt", PTS)
MASKS = ("mask", "masks")


class Companions:
    """Finds the files that go with a photo `x.jpg`, such as `landmarks/x.txt`, in any letter case."""

    def __init__(self) -> None:
        self._files = cache(self._list)  # each folder is listed once

    def find(self, photo: Path, folders: tuple[str, ...], suffixes: Iterable[str] = (".txt",)) -> Path | None:
        """`x.jpg.txt` comes before `x.txt`, so that photos which share a stem can each have their own."""
        named = self._files(photo.parent, folders, frozenset(suffixes))
        keys = (photo.name, photo.name.lower(), photo.stem, photo.stem.lower())
        return next((named[key] for key in keys if key in named), None)

    def label_of(self, photo: Path) -> Path | None:
        return self.find(photo, LANDMARKS) or self.find(photo, LANDMARKS, [PTS]) or self.find(photo, (), [PTS])

    def photo_of(self, companion: Path, beside: bool = False) -> Path | None:
        named = self._files(companion.parent if beside else companion.parent.parent, (), IMAGE_SUFFIXES)
        keys = (companion.name, companion.stem, companion.stem.lower())
        return next((named[key] for key in keys if key in named), None)

    def is_mask(self, image: Path) -> bool:
        return image.parent.name.lower() in MASKS and self.photo_of(image) is not None

    @staticmethod
    def _list(parent: Path, folders: tuple[str, ...], suffixes: frozenset[str]) -> dict[str, Path]:
        folder = subfolder(parent, *folders) if folders else parent
        if folder is None or not folder.is_dir():
            return {}
        files = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in suffixes]
        return {key: path for spell in (str.lower, str) for path in files for key in map(spell, (path.stem, path.name))}


def paired(photos: Sequence[tuple[str, Path]], companions: Companions) -> Listing:
    labels = {photo: companions.label_of(photo) for _, photo in photos}
    claims = Counter(labels.values())
    listing: Listing = []
    for name, photo in photos:
        label, mask = labels[photo], companions.find(photo, MASKS, IMAGE_SUFFIXES)
        if label is None:
            listing.append(BadSample(f"{photo}: has no landmarks/{photo.stem}.txt"))
        elif claims[label] > 1:
            own = photo.name + label.suffix
            listing.append(BadSample(f"{photo}: shares {label.name} with another photo. Name its own {own}"))
        else:
            read = partial(label_in_file, label)
            listing.append(Entry(ImageFile(name, photo), read, ImageFile(name, mask) if mask else None))
    return listing
