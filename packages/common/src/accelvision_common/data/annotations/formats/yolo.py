"""YOLO's text files, one to a picture, of boxes, rotated boxes, polygons or poses; and their data.yaml."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from accelvision_common.data import limits
from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import corners, load_text, numbers, points, reading
from accelvision_common.data.annotations.records import (
    AnnotatedImage,
    Annotation,
    AnnotationSet,
    Category,
    Floats,
    Shape,
)
from accelvision_common.data.files import find_files
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.pairing import pair_by_name
from accelvision_common.data.paths import PathResolver
from accelvision_common.data.splits import SPLIT_OF
from accelvision_common.data.text import load_yaml
from accelvision_common.errors import UserError, require

_SHARE = rb"(?:-?0?\.\d+|[01](?:\.\d*)?|-?\d\.?\d*e-\d+)"
FIRST_ROW = rb"\A\W{0,8}\d+(?:\.0*)?(?=[^\n]*\.)(?:[ \t]+" + _SHARE + rb"){4}(?:\s|\Z)"
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_OVERHANG = 0.5  # rotated boxes and keypoints may leave the picture, but pixels must not pass for shares
_MAX_KEYPOINTS = 10_000


@dataclass(frozen=True)
class Legend:
    """What the numbers in the label files mean."""

    names: Mapping[int, str]
    """Empty if the classes have none."""
    kpt_shape: tuple[int, int] | None = None
    """Of poses, the number of keypoints, and 2 or 3 values for each."""
    keypoint_names: tuple[str, ...] = ()

    @property
    def categories(self) -> tuple[Category, ...]:
        return tuple(Category(self.names[index], keypoints=self.keypoint_names) for index in sorted(self.names))


def find(folder: Folder) -> AnnotationSet | None:
    settings = folder.files(".yaml", ".yml", mark=rb"""(?:\A|[\r\n])\W{0,8}(names|nc|kpt_shape)["']?\s*:""")
    if len(settings) > 1:
        usual = [file for file in settings if file.stem.lower() in ("data", "dataset") and file.parent == folder.root]
        require(len(usual) == 1, f"{settings[0]} and {settings[1]} both describe YOLO data. Give one of them.")
        settings = usual
    if settings:
        return _from_settings(settings[0], folder)
    if not folder.path.is_dir() or not folder.files(".txt", mark=FIRST_ROW):
        return None
    lists = [file for file in find_files(folder.root, (".txt", ".names", ".labels")) if file.name in NAME_FILES]
    # labelImg writes a list into each folder of labels, in the order in which it met the classes there.
    legends = {file.parent: _listed_legend(file) for file in reversed(lists)}
    return _labelled(_all_pictures(folder), legends[lists[0].parent] if lists else Legend({}), folder.root, legends)


def _listed_legend(file: Path) -> Legend:
    return Legend(dict(enumerate(line.strip() for line in load_text(file).strip().split("\n"))))


def _all_pictures(folder: Folder) -> list[tuple[ImageFile, str]]:
    return [(folder.resolver.image(picture), folder.split(picture)) for picture in folder.pictures]


def _from_settings(file: Path, folder: Folder) -> AnnotationSet:
    settings, legend = load_yaml(file, _TextLoader), read_legend(file)
    with reading(file):
        entries = [
            (SPLIT_OF[str(key).lower()], str(entry))
            for key, value in settings.items()
            if str(key).lower() in SPLIT_OF
            for entry in (value if isinstance(value, list) else [value])
            if entry not in ("", "null", "~", "None")
        ]
        base = str(settings.get("path") or "")
    pictures, notes, seen = [], [], set()
    for split, entry in sorted(entries, key=lambda item: ("train", "val", "test").index(item[0])):
        place = _locate(entry, base, file.parent)
        if place is None:
            require(split != "train", f"{file}: its training data, {entry}, is not in {file.parent}. Correct the path.")
            notes.append(f"{file}: its {split} data, {entry}, is not there")
        elif place.resolve() in seen:
            notes.append(f"{file}: its {split} data, {entry}, is also another split's, and is read only as that")
        else:
            seen.add(place.resolve())
            pictures += [(image, split) for image in _pictures_in(place, split, folder.resolver)]
    found = _labelled(pictures if entries else _all_pictures(folder), legend, folder.root, {})
    listed = {os.path.realpath(image.location) for image, _ in pictures}
    others = (one for one in folder.pictures if entries and os.path.realpath(one) not in listed)
    if unlisted := [picture for picture in others if _usual_label(picture)]:
        notes.append(f"{len(unlisted)} labelled pictures, such as {unlisted[0]}, are in no split of {file}: skipped")
    found.warnings.extend(notes)
    return found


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
    """A split's folder or list: by the longest tail of its path that is beside data.yaml, else as written.

    In that order because Roboflow's `../train/images` and Ultralytics' `path` do not start from the file.
    """
    written = PurePosixPath(base.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in written.parts if part not in ("/", "..")]
    least = 2 if len(parts) > 1 and parts[-1] == "images" and parts[-2].lower() in SPLIT_OF else 1
    tails = [folder.joinpath(*parts[start:]) for start in range(len(parts) - least + 1)] if parts else [folder]
    exact = [Path(os.path.normpath(folder / written))]
    places = [*exact, *tails] if written.is_absolute() else [*tails, *exact]
    return next(filter(os.path.exists, places), None)


def _pictures_in(place: Path, split: str, resolver: PathResolver) -> list[ImageFile]:
    if place.is_dir():
        return [resolver.image(picture) for picture in find_files(place)]
    lines = [line.strip() for line in load_text(place, limits.TEXT_BYTES).split("\n")]
    return resolver.images([line for line in lines if line], place.parent, split=split)


def _labelled(
    pictures: Sequence[tuple[ImageFile, str]], legend: Legend, root: Path, legends: Mapping[Path, Legend]
) -> AnnotationSet:
    """As in YOLO, a picture without a label file shows nothing; but a split without any is not labelled.

    `legends` has the folders with a list of their own, which goes before `legend` for the labels within them.
    """
    files = [image.source for image, _ in pictures if isinstance(image.source, Path)]
    labels, orphans = _label_files(files, root)
    labelled = {split for image, split in pictures if image.source in labels}
    if not labelled:
        raise UserError(f"No picture in {root} has a YOLO label file: images/NAME.jpg needs labels/NAME.txt.")
    images: list[AnnotatedImage] = []
    unlabelled: list[Path] = []
    empty: list[Path] = []
    for image, split in pictures:
        label = labels.get(image.source)
        if label is None and isinstance(image.source, Path):
            (empty if split in labelled else unlabelled).append(image.source)
        if split in labelled:
            own = next((legends[above] for above in (label.parents if label else ()) if above in legends), legend)
            read = partial(read_yolo, label, own) if label else partial(Annotation, image.location, ())
            images.append(AnnotatedImage(image, read, split))
    notes = [f"{len(empty)} pictures, such as {empty[0]}, have no label file and count as empty"] if empty else []
    notes += [f"{len(orphans)} label files, such as {orphans[0]}, have no picture"] if orphans else []
    more = (one for own in legends.values() for one in own.categories if one.name not in legend.names.values())
    return AnnotationSet(FORMAT.name, images, (*legend.categories, *dict.fromkeys(more)), unlabelled, notes)


def _usual_label(picture: Path) -> Path | None:
    """By YOLO's own rule, under which the last images/ becomes labels/; else beside the picture."""
    twin = Path(re.sub(r"(.*/|^)images/", r"\1labels/", picture.as_posix(), count=1))
    return next(filter(os.path.isfile, (twin.with_suffix(".txt"), picture.with_suffix(".txt"))), None)


def _label_files(pictures: Sequence[Path], root: Path) -> tuple[dict[object, Path], list[Path]]:
    """Each picture's, and those of no picture."""
    labels: dict[object, Path] = {picture: found for picture in pictures if (found := _usual_label(picture))}
    used = set(labels.values())
    spare = [file for file in find_files(root, (".txt",)) if file not in used and file.name not in NAME_FILES]
    waiting = [picture for picture in pictures if picture not in labels and picture.is_relative_to(root)]
    pairing = pair_by_name(root, list(dict.fromkeys(waiting)), spare)
    labels |= {picture: files[0] for picture, files in pairing.candidates.items() if len(files) == 1}
    folders = {file.parent for file in labels.values()} - {root}
    orphans = [file for file in pairing.orphans if file.parent in folders]
    unlisted = sorted(set(find_files(root)) - set(pictures)) if orphans else []
    return labels, pair_by_name(root, unlisted, orphans).orphans


def read_yolo(path: Path, legend: Legend) -> Annotation:
    shapes = defaultdict(list)
    for number, line in enumerate(load_text(path).split("\n"), 1):
        if cells := line.split("#")[0].split():
            with reading(f"{path}, line {number}"):
                # YOLOv5's rotated boxes are DOTA's: four corners in pixels, a name, and whether it is difficult.
                in_pixels = len(cells) == 10 and path.parent.name == "labelTxt"
                shapes[in_pixels].append(_dota(cells) if in_pixels else _shape(numbers(cells), legend))
    if len(shapes) > 1:
        raise BadSample(f"{path}: mixes lines in pixels with lines in shares of the picture's size")
    return Annotation(str(path), tuple(shapes[True] or shapes[False]), normalized=not shapes[True])


def _dota(cells: Sequence[str]) -> Shape:
    return Shape(cells[8], "box", (points(cells[:8]),), attributes={"difficult": cells[9]})


def _shape(row: Floats, legend: Legend) -> Shape:
    index, values = row[0], row[1:]
    if index % 1 or index < 0 or (legend.names and int(index) not in legend.names):
        raise ValueError(f"its class, {index:g}, is not one of the {len(legend.names) or 'whole'} numbers from 0")
    shape = partial(Shape, legend.names.get(int(index), str(int(index))))
    count, each = legend.kpt_shape or (0, 3)
    extra = values[4 + count * each :]
    if not count and len(values) >= 6:
        return shape("polygon", (_shares(points(values), "A pose needs `kpt_shape` in data.yaml"),))
    if len(values) < 4 + count * each or len(extra) > 2:
        needs = f"a box and {count} keypoints need {5 + count * each}" if count else "a box needs 5"
        raise ValueError(f"has {len(row)} numbers, and {needs}")
    x, y, width, height = _shares(values[:4])
    box = corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    keypoints = values[4 : 4 + count * each].reshape(count, each)
    if each == 2:  # which marks a missing point as (0, 0), or by negative coordinates
        keypoints = np.insert(keypoints, 2, 2 * (keypoints.any(axis=1) & (keypoints >= 0).all(axis=1)), axis=1)
    _shares(keypoints[keypoints[:, 2] > 0, :2])
    # Predictions go on with their confidence, a track's id, or both.
    has_track = len(extra) == 2 or (len(extra) == 1 and extra[0] % 1 == 0)
    return shape(
        "box",
        (box,),
        keypoints=keypoints if count else None,
        attributes={"score": float(extra[0])} if len(extra) > has_track else {},
        track_id=str(int(extra[-1])) if has_track else None,
    )


def _shares(values: Floats, hint: str = "") -> Floats:
    if (np.abs(values - 0.5) > 0.5 + _OVERHANG).any():
        raise ValueError(f"coordinates must be shares of the picture's size, from 0 to 1. {hint}".rstrip(". "))
    return values


FORMAT = Format("YOLO", "data.yaml, with images/NAME.jpg and labels/NAME.txt", find, rank=30)
