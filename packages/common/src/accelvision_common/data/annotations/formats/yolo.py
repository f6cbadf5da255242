"""YOLO's text files, one for each image, of boxes, rotated boxes, polygons or poses; and their data.yaml."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import corners, load_json, load_text, numbers, points, reading
from accelvision_common.data.annotations.records import (
    AnnotatedImage,
    Annotation,
    AnnotationSet,
    Category,
    Floats,
    Shape,
)
from accelvision_common.data.files import find_files, skipped_line
from accelvision_common.data.layouts import ambiguous
from accelvision_common.data.pairing import pair_by_name, pair_files
from accelvision_common.data.paths import PathResolver
from accelvision_common.data.splits.names import SPLIT_OF, TITLES, UNSPLIT, assign_splits
from accelvision_common.errors import UserError, require
from accelvision_common.io import limits
from accelvision_common.io.text import load_yaml
from accelvision_common.media.images import BadSample, ImageFile

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_OVERHANG = 0.5  # rotated boxes and keypoints may leave the image, but pixels must not pass for normalised values
_MAX_KEYPOINTS = 10_000
_IMAGES = re.compile(r"(.*/|^)images/.*")
_TRACKED = re.compile(r"(0?\.\d*[1-9]\d* \d+|1(\.0*)? ([2-9]|\d\d+))")  # a confidence and a track id
_POSE_HINT = "A pose needs `kpt_shape` in data.yaml"


@dataclass(frozen=True)
class Legend:
    """What the numbers in the label files mean."""

    names: Mapping[int, str]
    """The class names by index. It is empty if the classes have no names."""
    kpt_shape: tuple[int, int] | None = None
    """For poses: the number of keypoints, and the number of values for each (2 or 3)."""
    keypoint_names: tuple[str, ...] = ()

    @property
    def categories(self) -> tuple[Category, ...]:
        return tuple(Category(self.names[index], keypoints=self.keypoint_names) for index in sorted(self.names))


def find(folder: Folder) -> AnnotationSet | None:
    settings = settings_files(folder)
    if len(settings) > 1:
        usual = [file for file in settings if file.stem.lower() in ("data", "dataset") and file.parent == folder.root]
        if len(usual) != 1:
            raise ambiguous(
                f"{folder.path} has several YOLO settings.", {str(one): ["--data", one] for one in settings}
            )
        settings = usual
    places, base = _split_entries(settings[0]) if settings else ([], "")
    if places:
        return _from_settings(settings[0], places, base, folder)
    if not settings and not (folder.path.is_dir() and any(map(is_label_file, folder.files(".txt")))):
        return None
    legends = {settings[0].parent: read_legend(settings[0])} if settings else _listed_legends(folder)
    labels, orphans = _label_files(folder.pictures, folder)
    # An image without a label file has no objects, but only if other images of its folder and split have labels.
    splits = assign_splits({image.parent for image in folder.pictures}, folder.root, strict=False)
    groups = {parent: (split, _IMAGES.sub(r"\1images/", f"{parent.as_posix()}/")) for parent, split in splits.items()}
    labelled = {groups[image.parent] for image in labels}
    images = [(folder.resolver.image(one), UNSPLIT) for one in folder.pictures if groups[one.parent] in labelled]
    source = Path(os.path.commonpath([label.parent for label in labels.values()] or [folder.path]))
    found = replace(_labelled(images, labels, orphans, legends, folder), sources=[source])
    origins = [labels[one.image.source].parent if one.image.source in labels else None for one in found.images]
    categories = {origin: _legend_of(origin, legends).categories for origin in origins if origin}
    entries = [(origin or folder.label_root, one) for origin, one in zip(origins, found.images, strict=True)]
    return folder.with_splits(found, entries, categories)


def settings_files(folder: Folder) -> list[Path]:
    """The YAML files that describe YOLO data."""
    return [file for file in folder.files(".yaml", ".yml") if _is_settings(file, is_given=not folder.path.is_dir())]


def _is_settings(file: Path, is_given: bool = False) -> bool:
    try:
        settings = load_yaml(file, _TextLoader)
    except UserError:
        if is_given or file.stem.lower() in ("data", "dataset"):
            raise
        return False
    keys = set(settings) if isinstance(settings, dict) else set()
    return bool(keys & {"names", "nc", "kpt_shape"}) and "backbone" not in keys  # a network's file has `nc` too


def is_label_file(file: Path) -> bool:
    """Whether its first line is a class followed by normalised coordinates."""
    with suppress(BadSample, ValueError):
        line = load_text(file).strip().partition("\n")[0].partition("#")[0]
        row = [float(cell) for cell in line.split()[:5]]
        return len(row) == 5 and row[0] % 1 == 0 and "." in line and all(-1 < value < 2 for value in row[1:])
    return False


def _listed_legends(folder: Folder) -> dict[Path, Legend]:
    """The class names by folder. labelImg writes a list into each folder of labels, each in its own order."""
    files = find_files(folder.label_root, (".txt", ".names", ".labels", ".json"))
    if folder.is_named:  # the names may be above the named folder, as they are for labels/train
        above = [folder.label_root / up / name for up in ("..", "../..") for name in (*NAME_FILES, "data.yaml")]
        files += filter(os.path.isfile, above)
    legends: dict[Path, Legend] = {}
    for file in files:
        if file.name == "data.yaml" and not legends:
            legends[file.parent] = read_legend(file)
        elif file.name in NAME_FILES and file.parent not in legends and not (legends and ".." in file.parts[-2:]):
            names = dict(enumerate(line.strip() for line in load_text(file).strip().split("\n")))
            if (notes := file.with_name("notes.json")).is_file():  # Label Studio's ids need not count from 0
                with suppress(BadSample), reading(notes):
                    names = {int(one["id"]): str(one["name"]).strip() for one in load_json(notes)["categories"]}
            legends[file.parent] = Legend(names)
    return legends


def _split_entries(file: Path) -> tuple[list[tuple[str, str]], str]:
    """The folders and lists of each split, from train to test, and the `path` that they are relative to."""
    settings = load_yaml(file, _TextLoader)
    entries = [
        (SPLIT_OF[str(key).lower()], str(entry))
        for key, value in settings.items()
        if str(key).lower() in SPLIT_OF
        for entry in (value if isinstance(value, list) else [value])
        if entry not in ("", "null", "~", "None")
    ]
    return sorted(entries, key=lambda item: ("train", "val", "test").index(item[0])), str(settings.get("path") or "")


def _from_settings(file: Path, entries: Sequence[tuple[str, str]], base: str, folder: Folder) -> AnnotationSet:
    images, notes, seen, readings = [], [], set(), {}
    for split, entry in entries:
        place = _locate(entry, base, file.parent)
        if place is None:
            require(split != "train", f"{file}: its training data, {entry}, is not in {file.parent}. Correct the path.")
            notes.append(f"{file}: its {split} data, {entry}, is not there")
        elif place.resolve() in seen:
            notes.append(f"{file}: its {split} data, {entry}, is also another split's, and is read only as that split")
        else:
            seen.add(place.resolve())
            if entry.startswith("../") and not place.absolute().as_posix().endswith(entry.strip("./")):
                notes.append(f"{file}: its {split} data, {entry}, is not there, so {place} is read in its place")
            images += [(image, split) for image in _images_in(place, split, folder.resolver)]
            readings[Path(os.path.relpath(place, file.parent)).as_posix()] = f"{TITLES[split]} data"
    labels, orphans = _label_files([image.source for image, _ in images if isinstance(image.source, Path)], folder)
    # An image without a label file has no objects, but a split without any label file is unlabelled.
    labelled = {split for image, split in images if image.source in labels}
    used = [(image, split) for image, split in images if split in labelled]
    found = _labelled(used, labels, orphans, {file.parent: read_legend(file)}, folder)
    unlabelled = [image.source for image, split in images if split not in labelled and isinstance(image.source, Path)]
    listed = {os.path.realpath(image.location) for image, _ in images}
    if unlisted := [image for image in folder.pictures if os.path.realpath(image) not in listed]:
        notes.append(skipped_line(unlisted, f"in no split of {file}", "images"))
    return replace(found, unlabelled=unlabelled, warnings=found.warnings + notes, readings=readings, sources=[file])


class _TextLoader(yaml.SafeLoader):
    """Leaves every value as text: to YAML a class called `no` is false, and one called 010 is 8."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - PyYAML's own attribute


def read_legend(file: Path) -> Legend:
    with reading(file):
        return _legend(load_yaml(file, _TextLoader))


def _legend(settings: Mapping[str, Any]) -> Legend:
    listed = settings.get("names") or []
    if not isinstance(listed, list | dict):
        raise ValueError("`names` must list the classes")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    names = {int(index): str(name).strip() for index, name in pairs}
    if names and int(settings.get("nc") or len(names)) != len(names):
        raise ValueError(f"`nc` is {settings['nc']}, and `names` has {len(names)}")
    if not settings.get("kpt_shape"):
        return Legend(names)
    count, values = map(int, settings["kpt_shape"])
    if not 0 < count <= _MAX_KEYPOINTS or values not in (2, 3):
        raise ValueError("`kpt_shape` is the number of keypoints, then 2 or 3")
    named = settings.get("kpt_names") or ()
    named = next(iter(named.values())) if isinstance(named, dict) else named
    return Legend(names, (count, values), tuple(map(str, named)) if len(named) == count else ())


def _locate(entry: str, base: str, folder: Path) -> Path | None:
    """A split's folder or list: as written, or else by the longest tail of its path that is beside data.yaml."""
    written = PurePosixPath(base.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in written.parts if part not in ("/", "..")]
    least = 2 if len(parts) > 1 and parts[-1] == "images" and parts[-2].lower() in SPLIT_OF else 1
    tails = [folder.joinpath(*parts[start:]) for start in range(len(parts) - least + 1)] if parts else [folder]
    is_roboflow = len(parts) == least == 2 and not written.is_absolute()  # its ../train/images means train/images
    places = [*(tails if is_roboflow else ()), Path(os.path.normpath(folder / written)), *tails]
    return next(filter(os.path.exists, places), None)


def _images_in(place: Path, split: str, resolver: PathResolver) -> list[ImageFile]:
    if place.is_dir():
        return [resolver.image(image) for image in find_files(place)]
    lines = [line.strip() for line in load_text(place, limits.TEXT_BYTES).split("\n")]
    return resolver.images([line for line in lines if line], place.parent, split=split)


def _labelled(
    images: Sequence[tuple[ImageFile, str]],
    labels: Mapping[Any, Path],
    orphans: Sequence[Path],
    legends: dict[Path, Legend],
    folder: Folder,
) -> AnnotationSet:
    require(labels, f"No image in {folder.root} has a YOLO label file: images/NAME.jpg needs labels/NAME.txt.")
    survey = cache(partial(_survey, labels.values()))
    found, empty = [], []
    for image, split in images:
        if label := labels.get(image.source):
            legend = _legend_of(label.parent, legends)
            found.append(AnnotatedImage(image, partial(read_yolo, label, legend, survey), split))
        else:
            found.append(AnnotatedImage(image, partial(Annotation, image.location, ()), split))
            empty += [image.source] if isinstance(image.source, Path) else []
    notes = [f"{len(empty)} images, such as {empty[0]}, have no label file and count as empty"] if empty else []
    notes += [skipped_line(orphans, "the image is missing", "label files")] if orphans else []
    names = [place / name for place in legends for name in (*NAME_FILES, "notes.json")]
    used = [*labels.values(), *orphans, *names, *settings_files(folder)]
    return AnnotationSet(FORMAT.name, found, _legend_of(folder.root, legends).categories, warnings=notes, used=used)


def _legend_of(folder: Path, legends: Mapping[Path, Legend]) -> Legend:
    """The legend of the nearest folder at or above `folder` that has one, or else the first legend."""
    nearest = (legends[above] for above in (folder, *folder.parents) if above in legends)
    return next(chain(nearest, legends.values()), Legend({}))


def _label_files(images: Sequence[Path], folder: Folder) -> tuple[dict[Any, Path], list[Path]]:
    """Each image's label file, and the label files of no image.

    By YOLO's rule the last images/ becomes labels/. Unrelated folders pair only if no image has a label by that rule.
    """
    texts = [file for file in find_files(folder.label_root, (".txt",)) if file.name not in NAME_FILES]
    labels: dict[Any, Path] = {}
    if folder.is_named and folder.path.is_dir():
        pairing = pair_files(folder.root, folder.pictures, folder.label_root, texts)
    else:
        for image in images:
            twin = Path(re.sub(r"(.*/|^)images/", r"\1labels/", image.as_posix(), count=1))
            if label := next(filter(os.path.isfile, (twin.with_suffix(".txt"), image.with_suffix(".txt"))), None):
                labels[image] = label
        pair = partial(
            pair_by_name, folder.root, folder.pictures, [one for one in texts if one.is_relative_to(folder.root)]
        )
        pairing = pair(twins_only=True)
        pairing = pairing if labels or any(pairing.candidates.values()) else pair()
    labels = {image: own[0] for image in images if len(own := pairing.candidates.get(image, [])) == 1} | labels
    used = set(labels.values())
    folders = {file.parent for file in used} - {folder.root}
    return labels, [one for one in pairing.orphans if one not in used and (one.parent in folders or is_label_file(one))]


def _rows(path: Path) -> dict[int, list[str]]:
    lines = enumerate(load_text(path).split("\n"), 1)
    return {number: cells for number, line in lines if (cells := line.split("#")[0].split())}


def _trailing_fields(rows: Iterable[Sequence[str]]) -> int | None:
    """How many fields follow the coordinates on each line: a confidence, a track id, or both. None if that is unclear.

    A line that ends in `0.9 1` may end in a point at the bottom of the image, or in a confidence and the track id 1.
    """
    rows = [row for row in rows if len(row) > 4]
    if rows and all(len(row) % 2 == 0 for row in rows):
        return 1
    if not rows or not all(len(row) > 6 and len(row) % 2 and _TRACKED.fullmatch(" ".join(row[-2:])) for row in rows):
        return 0
    return 2 if any(row[-1] not in ("0", "1") for row in rows) else None


def _survey(files: Iterable[Path]) -> Counter[int | None]:
    """How many of the files have each number of trailing fields."""
    counts: Counter[int | None] = Counter()
    for file in files:
        with suppress(BadSample):
            if rows := _rows(file):
                counts[_trailing_fields(rows.values())] += 1
    return counts


def read_yolo(path: Path, legend: Legend, survey: Callable[[], Counter[int | None]] = Counter) -> Annotation:
    """`survey` describes the other label files. It is called only if this file's trailing fields are unclear."""
    rows, shapes = _rows(path), []
    # YOLOv5's rotated boxes are DOTA's: four corners in pixels, a name, and whether it is difficult.
    in_pixels = path.parent.name == "labelTxt" and all(len(cells) == 10 for cells in rows.values())
    trailing = 0 if in_pixels or legend.kpt_shape else _trailing_fields(rows.values())
    if trailing is None:
        if bool(survey()[0]) == bool(survey()[2]):
            raise BadSample(
                f"{path}: its lines may end in a point, or in a confidence and a track id. "
                "Write 1 as 1.0 if it is a coordinate, or remove those two fields"
            )
        trailing = 2 if survey()[2] else 0
    if trailing == 1 and len(rows) == 1 and survey()[1] == 1 and survey()[0]:  # more likely a line that was cut short
        trailing = 0
    for number, cells in rows.items():
        with reading(f"{path}, line {number}"):
            shapes.append(_dota(cells) if in_pixels else _shape(numbers(cells), legend, trailing))
    return Annotation(str(path), tuple(shapes), normalized=not (in_pixels and shapes))


def _dota(cells: Sequence[str]) -> Shape:
    return Shape(cells[8], "box", (points(cells[:8]),), attributes={"difficult": cells[9]})


def _shape(row: Floats, legend: Legend, trailing: int) -> Shape:
    index, values = row[0], row[1:]
    if index % 1 or index < 0 or (legend.names and int(index) not in legend.names):
        known = f"one of the {len(legend.names)} named classes" if legend.names else "a whole number from 0"
        raise ValueError(f"its class, {index:g}, is not {known}")
    shape = partial(Shape, legend.names.get(int(index), str(int(index))))
    count, each = legend.kpt_shape or (0, 3)
    if not count and (length := len(values) - trailing) >= 6:
        if length % 2:
            raise ValueError(f"its {length} coordinates are not pairs of x and y, and other lines have no confidence")
        if trailing and _is_pose(values):
            raise ValueError(_POSE_HINT)
        outline = _normalised(points(values[:length]), _POSE_HINT)
        (x, y), (next_x, next_y) = outline.T, np.roll(outline, -1, axis=0).T
        area = abs(float(x @ next_y - y @ next_x)) / 2  # Ultralytics draws small objects over large ones
        return _with_prediction(shape("polygon", (outline,), depth=area), values[length:])
    length = 4 + count * each
    if not length <= len(values) <= length + 2:
        needs = f"a box and {count} keypoints need {1 + length}" if count else "a box needs 5"
        raise ValueError(f"has {len(row)} numbers, and {needs}")
    x, y, width, height = _normalised(values[:4])
    box = corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    keypoints = values[4:length].reshape(count, each)
    if each == 2:  # a missing point is then (0, 0), or has negative coordinates
        keypoints = np.insert(keypoints, 2, 2 * (keypoints.any(axis=1) & (keypoints >= 0).all(axis=1)), axis=1)
    _normalised(keypoints[keypoints[:, 2] > 0, :2])
    found = shape("box", (box,), keypoints=keypoints if count else None, depth=float(width * height))
    return _with_prediction(found, values[length:])


def _with_prediction(shape: Shape, extra: Floats) -> Shape:
    """The lines of a prediction end in its confidence, its track id, or both."""
    has_track = len(extra) == 2 or (len(extra) == 1 and extra[0] % 1 == 0)
    has_score = len(extra) > has_track
    if (has_score and not 0 <= extra[0] <= 1) or (has_track and (extra[-1] % 1 or extra[-1] < 0)):
        raise ValueError(f"ends in {' '.join(f'{value:g}' for value in extra)}, which is not a confidence or track id")
    track_id = str(int(extra[-1])) if has_track else None
    return replace(shape, attributes={"score": float(extra[0])} if has_score else {}, track_id=track_id)


def _is_pose(values: Floats) -> bool:
    """Whether the values read as a box that is filled by keypoints of x, y and confidence."""
    keypoints = values[4 : len(values) - (len(values) - 4) % 3].reshape(-1, 3)
    offsets = (keypoints[keypoints[:, 2] >= 0.5, :2] - values[:2]) / np.maximum(values[2:4], 1e-9)
    return len(offsets) >= 4 and np.abs(offsets).max() <= 0.55 and np.ptp(offsets, axis=0).max() >= 0.6


def _normalised(values: Floats, hint: str = "") -> Floats:
    if (np.abs(values - 0.5) > 0.5 + _OVERHANG).any():
        raise ValueError(f"coordinates must be normalised to [0, 1]. {hint}".rstrip(". "))
    return values


FORMAT = Format("YOLO", "data.yaml, with images/NAME.jpg and labels/NAME.txt", find, rank=30)
