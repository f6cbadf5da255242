"""The files that belong to an image and are named after it: its landmarks, its detection and its skin mask."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from accelvision_common.data import IMAGE_SUFFIXES, subfolder
from accelvision_common.inference import Inputs
from face3d.data.points import PTS

LANDMARKS, MASKS = ("landmarks",), ("mask", "masks")
LABEL_SUFFIXES = (".txt", PTS)


class SideFiles:
    """Finds the side files of an image `x.jpg`, such as `landmarks/x.txt`, in any letter case."""

    def __init__(self) -> None:
        self._listings: dict[tuple[Path, tuple[str, ...], frozenset[str]], dict[str, Path]] = {}

    def _files(self, parent: Path, folders: tuple[str, ...], suffixes: Iterable[str]) -> dict[str, Path]:
        if (key := (parent, folders, frozenset(suffixes))) not in self._listings:
            self._listings[key] = _files_by_name(*key)
        return self._listings[key]

    def find(self, image: Path, folders: tuple[str, ...], suffixes: Iterable[str] = (".txt",)) -> Path | None:
        """`x.jpg.txt` is preferred to `x.txt`, so that images with the same stem can each have their own."""
        files = self._files(image.parent, folders, suffixes)
        keys = (image.name, image.name.lower(), image.stem, image.stem.lower())
        return next((files[key] for key in keys if key in files), None)

    def label_of(self, image: Path) -> Path | None:
        return self.find(image, LANDMARKS) or self.find(image, LANDMARKS, [PTS]) or self.find(image, (), [PTS])

    def detection_of(self, image: Path) -> Path | None:
        return self.find(image, ("detections",), LABEL_SUFFIXES)

    def mask_of(self, image: Path) -> Path | None:
        return self.find(image, MASKS, IMAGE_SUFFIXES)

    def image_of(self, side_file: Path, beside: bool = False) -> Path | None:
        files = self._files(side_file.parent if beside else side_file.parent.parent, (), IMAGE_SUFFIXES)
        keys = (side_file.name, side_file.stem, side_file.stem.lower())
        return next((files[key] for key in keys if key in files), None)


def _files_by_name(parent: Path, folders: tuple[str, ...], suffixes: frozenset[str]) -> dict[str, Path]:
    folder = subfolder(parent, *folders) if folders else parent
    if folder is None or not folder.is_dir():
        return {}
    files = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in suffixes]
    return {key: path for case in (str.lower, str) for path in files for key in map(case, (path.stem, path.name))}


def attach_side_files(inputs: Inputs) -> Inputs:
    """Skip the images that are another's skin mask, and give the others their `detections/` file."""
    side_files, sources = SideFiles(), []
    for source in inputs.sources:
        path = source.path
        if path and path.parent.name.lower() in MASKS and side_files.image_of(path):
            inputs.scan.skipped[path] = "skin masks are not inputs"
        else:
            detection = path and side_files.detection_of(path)
            sources.append(replace(source, side_files=[detection] if detection else []))
    return replace(inputs, sources=sources)
