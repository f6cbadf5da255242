"""YOLO data sets: their data.yaml, their lists of classes, and the label file of each image."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import load_label_json, load_label_text, reading
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet
from accelvision_common.data.annotations.yolo_lines import Legend as Legend
from accelvision_common.data.annotations.yolo_lines import read_yolo as read_yolo
from accelvision_common.data.annotations.yolo_lines import survey_trailing_fields
from accelvision_common.data.files import find_files, mark_used, skipped_line
from accelvision_common.data.layouts import ambiguous
from accelvision_common.data.pairing import pair_by_name, pair_files
from accelvision_common.data.paths import PathResolver
from accelvision_common.data.splits.names import SPLIT_OF, TITLES, UNSPLIT, assign_splits
from accelvision_common.errors import UserError, require
from accelvision_common.io import limits
from accelvision_common.io.text import load_yaml
from accelvision_common.media.images import BadSample, ImageFile

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MAX_KEYPOINTS = 10_000
_IMAGES = re.compile(r"(.*/|^)images/.*")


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
    labels, orphans = _label_files(folder.images, folder)
    # An image without a label file has no objects, but only if other images of its folder and split have labels.
    splits = assign_splits({image.parent for image in folder.images}, folder.root, strict=False)
    groups = {parent: (split, _IMAGES.sub(r"\1images/", f"{parent.as_posix()}/")) for parent, split in splits.items()}
    labelled = {groups[image.parent] for image in labels}
    images = [(folder.resolver.image(one), UNSPLIT) for one in folder.images if groups[one.parent] in labelled]
    source = Path(os.path.commonpath([label.parent for label in labels.values()] or [folder.path]))
    found = replace(_labelled(images, labels, orphans, legends, folder), sources=[source])
    origins = [labels[one.image.source].parent if one.image.source in labels else None for one in found.images]
    class_names = {origin: _legend_of(origin, legends).class_names for origin in origins if origin}
    entries = [(origin or folder.label_root, one) for origin, one in zip(origins, found.images, strict=True)]
    return folder.with_splits(found, entries, class_names)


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
        line = load_label_text(file).strip().partition("\n")[0].partition("#")[0]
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
            names = dict(enumerate(line.strip() for line in load_label_text(file).strip().split("\n")))
            if (notes := file.with_name("notes.json")).is_file():  # Label Studio's ids need not count from 0
                with suppress(BadSample), reading(notes):
                    names = {int(one["id"]): str(one["name"]).strip() for one in load_label_json(notes)["categories"]}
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
    if unlisted := [image for image in folder.images if os.path.realpath(image) not in listed]:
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
    mark_used([place])
    lines = [line.strip() for line in load_label_text(place, limits.TEXT_BYTES).split("\n")]
    return resolver.images([line for line in lines if line], place.parent, split=split)


def _labelled(
    images: Sequence[tuple[ImageFile, str]],
    labels: Mapping[Any, Path],
    orphans: Sequence[Path],
    legends: dict[Path, Legend],
    folder: Folder,
) -> AnnotationSet:
    require(labels, f"No image in {folder.root} has a YOLO label file: images/NAME.jpg needs labels/NAME.txt.")
    survey = cache(partial(survey_trailing_fields, labels.values()))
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
    return AnnotationSet(FORMAT.name, found, _legend_of(folder.root, legends).class_names, warnings=notes, used=used)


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
        pairing = pair_files(folder.root, folder.images, folder.label_root, texts)
    else:
        for image in images:
            twin = Path(re.sub(r"(.*/|^)images/", r"\1labels/", image.as_posix(), count=1))
            if label := next(filter(os.path.isfile, (twin.with_suffix(".txt"), image.with_suffix(".txt"))), None):
                labels[image] = label
        pair = partial(
            pair_by_name, folder.root, folder.images, [one for one in texts if one.is_relative_to(folder.root)]
        )
        pairing = pair(twins_only=True)
        pairing = pairing if labels or any(pairing.candidates.values()) else pair()
    labels = {image: own[0] for image in images if len(own := pairing.candidates.get(image, [])) == 1} | labels
    used = set(labels.values())
    folders = {file.parent for file in used} - {folder.root}
    return labels, [one for one in pairing.orphans if one not in used and (one.parent in folders or is_label_file(one))]


FORMAT = Format("YOLO", "data.yaml, with images/NAME.jpg and labels/NAME.txt", find, rank=30)
