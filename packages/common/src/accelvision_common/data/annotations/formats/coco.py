"""COCO's JSON: polygons, run-length masks, boxes and keypoints, as COCO, CVAT, Roboflow and Label Studio write them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from accelvision_common.data.annotations.alignment import ImageGeometry
from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import (
    corners,
    from_runs,
    identifier,
    numbers,
    points,
    reading,
    stated_size,
)
from accelvision_common.data.annotations.records import (
    AnnotatedImage,
    Annotation,
    AnnotationSet,
    Bitmap,
    Floats,
    Shape,
    Size,
)
from accelvision_common.errors import UserError
from accelvision_common.media.images import BadSample, ImageFile

_Entry = Mapping[str, Any]

# The files of a stock annotations/ folder, and of CVAT's export, that label the same images for different tasks.
_TASK = re.compile(r"(instances|person_keypoints|stuff|panoptic|captions|image_info|labels)_", re.IGNORECASE)
_TASKS_FOR = {"regions": ("instances", "stuff", "person_keypoints"), "keypoints": ("person_keypoints", "instances")}
_GEOMETRY = {"segmentation", "bbox", "keypoints", "attributes"}
_COMPRESSED_RUNS = re.compile(r"(?:[P-o]{0,5}[0-O])++")  # five bits to a character, from P on if more follow

warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning, "pycocotools")


def find(folder: Folder) -> AnnotationSet | None:
    documents = folder.documents(json_files(folder), "images", "annotations")
    sets = {file: found for file, document in documents.items() if (found := _read(document, file, folder))}
    return folder.from_lists(FORMAT.name, sets) if sets else None


def json_files(folder: Folder) -> Sequence[Path]:
    """The JSON files, without COCO's files for other tasks. These are recognised by name, because they are large."""
    tasks = {file: match[1].lower() if (match := _TASK.match(file.name)) else None for file in folder.files(".json")}
    task = next((task for task in _TASKS_FOR[folder.wanted] if task in tasks.values()), None)
    return [file for file in tasks if task is None or tasks[file] in (task, None)]


def _read(document: Any, file: Path, folder: Folder) -> AnnotationSet | None:
    """None for a document that is not COCO's, or only lists images."""
    if not isinstance(document, dict) or not document.get("images") or "annotations" not in document:
        return None
    with reading(file):
        listed, labelled = read_entries(document, "images"), read_entries(document, "annotations")
        if any("segments_info" in entry for entry in labelled):
            raise UserError(f"{file} is a panoptic file, whose regions are PNG files of ids. Use instances_*.json.")
        if labelled and all("caption" in entry for entry in labelled):
            return None
        labels = _class_names(read_entries(document, "categories"), labelled)
        by_image = defaultdict(list)
        for entry in labelled:
            by_image[identifier(entry["image_id"])].append(entry)
        ids = [identifier(entry["id"]) for entry in listed]
        if len(set(ids)) < len(ids):
            raise ValueError("several images have the same id, so it is unclear which an annotation belongs to")
        names = [str(entry.get("file_name") or entry.get("coco_url")) for entry in listed]
        subset = _TASK.sub("", file.stem)  # COCO and CVAT name the image folder after the subset
        starts = (file.parent.parent / "images" / subset, folder.root / "images" / subset, folder.root / subset)
        files = folder.listed(file, names, *starts)
        is_label_studio = isinstance(info := document.get("info"), dict) and info.get("contributor") == "Label Studio"
        images = []
        for entry, key, name, image in zip(listed, ids, names, files, strict=True):
            read = partial(_annotation, f"{file}, image {name}", entry, by_image.pop(key, []), labels)
            video, frame = identifier(entry.get("video_id", entry.get("vid_id"))), entry.get("frame_id")
            images.append(
                AnnotatedImage(
                    image,
                    partial(_from_label_studio, read, image) if is_label_studio else read,
                    video=video and f"{file.parent}/{file.stem} video {video}",
                    frame=frame if isinstance(frame, int) else None,
                )
            )
    strays = sum(map(len, by_image.values()))
    notes = [f"{file}: {strays} annotations belong to images that it does not list"] if strays else []
    return AnnotationSet(FORMAT.name, images, tuple(labels.values()), warnings=notes)


def _from_label_studio(read: Callable[[], Annotation], image: ImageFile) -> Annotation:
    """Label Studio shows an image upright, but states its size before EXIF rotation, and scales polygons to that."""
    annotation, geometry = read(), ImageGeometry.examine(image)[0]
    if annotation.size != geometry.size:
        return annotation
    scale = np.divide(geometry.upright_size, geometry.size)
    shapes = (
        replace(shape, parts=tuple(part * scale for part in shape.parts)) if shape.kind == "polygon" else shape
        for shape in annotation.shapes
    )
    return Annotation(annotation.location, tuple(shapes), geometry.upright_size)


def read_entries(document: _Entry, name: str) -> list[_Entry]:
    entries = document.get(name) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"`{name}` must be a list of objects")
    return entries


def _class_names(entries: Sequence[_Entry], labelled: Sequence[_Entry]) -> dict[str | None, str]:
    """The names of the categories by id, in the order of the ids."""
    used = {identifier(entry.get("category_id")) for entry in labelled}
    parents = {entry.get("supercategory") for entry in entries}
    categories = {}
    for entry in sorted(entries, key=lambda entry: (len(key := str(identifier(entry["id"]))), key)):
        key, name = identifier(entry["id"]), str(entry["name"]).strip()
        # Roboflow lists the project's own name first, as the parent of the real categories.
        if key not in used and entry.get("supercategory") == "none" and entry["name"] in parents:
            continue
        if key in categories:
            raise ValueError(f"several categories have the id {key}")
        categories[key] = name
    return categories


def _annotation(
    location: str, image: _Entry, entries: Sequence[_Entry], labels: Mapping[str | None, str]
) -> Annotation:
    with reading(location):
        size = stated_size(image.get("width"), image.get("height"))
    shapes: list[Shape] = []
    for entry in entries:
        with reading(place := f"{location}, annotation {entry.get('id', len(shapes) + 1)}"):
            shapes.append(shape := _shape(entry, labels, size, place))
        if shape.kind == "mask" and size is None:
            size = int(shape.parts[0][2, 0]), int(shape.parts[0][2, 1])
    return Annotation(location, tuple(shapes), size)


def _shape(entry: _Entry, labels: Mapping[str | None, str], size: Size | None, place: str) -> Shape:
    key = identifier(entry.get("category_id", next(iter(labels)) if len(labels) == 1 else None))
    if labels and key not in labels:
        raise ValueError(f"its category_id, {key}, is not in `categories`")
    attributes = {name: value for name, value in entry.items() if name not in _GEOMETRY}
    if isinstance(entry.get("attributes"), dict):
        attributes |= entry["attributes"]
        if "occluded" in entry["attributes"] and isinstance(entry.get("segmentation"), dict):
            attributes["iscrowd"] = entry["attributes"].get("iscrowd", 0)  # CVAT calls every mask a crowd
    keypoints = read_keypoints(entry["keypoints"]) if entry.get("keypoints") else None
    shape = partial(Shape, labels.get(key, str(key or "object")), keypoints=keypoints, attributes=attributes)
    region = entry.get("segmentation")
    if isinstance(region, dict):
        own = stated_size(*region["size"][::-1])
        if own is None or own != (size or own):
            raise ValueError(f"its mask's height and width, {region['size']}, are not those of its image")
        return shape("mask", (corners(0, 0, *own),), partial(_decode, region["counts"], own, place))
    if region and any(region):
        polygons = region if isinstance(region[0], list) else [region]
        if all(len(polygon) == 2 for polygon in polygons):  # one polygon, as pairs
            polygons = [polygons]
        return shape("polygon", tuple(points(polygon) for polygon in polygons if polygon))
    if entry.get("bbox"):
        x, y, width, height = numbers(entry["bbox"])
        radians = np.radians(numbers(attributes.get("rotation") or 0).item())  # written by CVAT
        return shape("box", (corners(x, y, x + width, y + height, radians),))
    if keypoints is None:
        raise ValueError("has no segmentation, bbox or keypoints")
    return shape("points", (keypoints[(keypoints[:, 2] > 0) & np.isfinite(keypoints).all(axis=1), :2],))


def read_keypoints(values: Any) -> Floats:
    """(K, 3), with NaN where a tool wrote null for a hidden point."""
    flat = np.array(values, np.float64).ravel()
    if len(flat) % 3 or np.shape(values)[1:] not in ((), (3,)):
        raise ValueError(f"its keypoints are {len(flat)} numbers, which are not triples of x, y and visibility")
    return flat.reshape(-1, 3)


def _decode(counts: Any, size: Size, place: str) -> Bitmap:
    """COCO's runs go down the columns."""
    width, height = size
    with reading(place):
        if not isinstance(counts, str):
            return from_runs(counts, width, height).T
        # pycocotools reads past the end of a string that is cut short, and leaves unset what the runs do not cover.
        if _COMPRESSED_RUNS.fullmatch(counts):
            bitmap = rle.decode({"counts": counts, "size": [height, width]})
            if rle.encode(bitmap)["counts"] == counts.encode() and bitmap.max() <= 1:
                return np.asarray(bitmap, bool)
    raise BadSample(f"{place}: its `counts` are not the run lengths of a mask of {width}x{height}")


FORMAT = Format("COCO", "a .json file with `images`, `annotations` and `categories`", find, rank=10)
