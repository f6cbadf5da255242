"""LabelMe's JSON, one file for each image, which AnyLabeling and X-AnyLabeling also write."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from accelvision_common.data.annotations.drafts import copy_image
from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.formats.coco import for_task
from accelvision_common.data.annotations.parsing import (
    corners,
    ellipse,
    identifier,
    load_label_json,
    points,
    reading,
    stated_size,
)
from accelvision_common.data.annotations.records import Annotation, AnnotationSet, Bitmap, Shape
from accelvision_common.io import limits
from accelvision_common.media.images import BadSample, ImageFile

if TYPE_CHECKING:
    from accelvision_common.inference.sinks import Sink

LABELME_PATTERN = "/labelme/{}.json"
"""The file that `write_labelme` makes, for `Writer.patterns`."""

_VERSION = "5.0.1"  # of the file format; LabelMe warns about a file without one
_BYTES = 8 * limits.ANNOTATION_BYTES  # since a file may embed its image
_THICKNESS = 10  # of lines and points in LabelMe's own masks


def find(folder: Folder) -> AnnotationSet | None:
    files = [file for file in for_task(folder) if folder.keys(file) & {"shapes", "imagePath"}]
    if not files:
        return None
    return folder.with_splits(*folder.one_file_each(FORMAT.name, files, read_labelme, partial(find_image, folder)))


def read_labelme(path: Path, errors: str = "strict") -> Annotation:
    """`errors` is how bytes that are not UTF-8 are decoded, for a caller that ignores the labels' text."""
    document = load_label_json(path, _BYTES, errors)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise BadSample(f"{path}: not a LabelMe file, since it has no list of `shapes`")
    shapes = []
    for number, entry in enumerate(document["shapes"], 1):
        with reading(place := f"{path}, shape {number}"):
            shapes.append(_shape(entry, place))
    with reading(path):
        return Annotation(
            str(path), tuple(shapes), stated_size(document.get("imageWidth"), document.get("imageHeight"))
        )


def _shape(entry: Mapping[str, Any], place: str) -> Shape:
    attributes = {name: value for name, value in entry.items() if name not in ("points", "mask")}
    for name in ("flags", "attributes"):
        if isinstance(entry.get(name), dict):
            attributes |= entry[name]
    label = "" if entry.get("label") is None else str(entry["label"]).strip()
    shape = partial(Shape, label, attributes=attributes, track_id=identifier(entry.get("group_id")))
    kind, outline = str(entry.get("shape_type") or "polygon").strip().lower(), points(entry["points"])
    match kind, len(outline):
        case ("polygon", _) | ("quadrilateral", 4):
            return shape("polygon", (outline,))
        case "rectangle", 2:
            return shape("rectangle", (corners(*outline.ravel()),))
        case "rectangle" | "rotation" | "oriented_rectangle", 4:
            return shape("rectangle", (outline,))
        case "circle", 2:
            (x, y), radius = outline[0], math.dist(*outline)
            return shape("polygon", (ellipse(x, y, radius, radius),))
        case "line" | "linestrip", _:
            return shape("line", (outline,), thickness=_THICKNESS)
        case "point" | "points", _:
            return shape("points", (outline,), thickness=_THICKNESS, keypoints=np.insert(outline, 2, 2, axis=1))
        case "mask", 2:  # the points are its first and last pixel
            left, top, right, bottom = outline.round().ravel()
            return shape("mask", (corners(left, top, right + 1, bottom + 1),), partial(_decode, entry["mask"], place))
    raise ValueError(f"LabelMe has no shape_type {kind!r} of {len(outline)} points")


def _decode(text: str, place: str) -> Bitmap:
    with reading(place):
        return np.asarray(ImageFile("mask", _Decoded(base64.b64decode(text), place)).open().convert("L")) > 0


def find_image(folder: Folder, path: Path) -> ImageFile:
    """An embedded image is used, unless the image file is exactly where `imagePath` says."""
    document = folder.load(path)
    written = str(document.get("imagePath"))
    image = folder.named_image(path, written)
    if document.get("imageData") and image.source != path.parent / written.replace("\\", "/"):
        return ImageFile(folder.resolver.image(path.with_suffix(".png")).name, Embedded(path))
    return image


@dataclass(frozen=True)
class Embedded:
    path: Path

    def __call__(self) -> bytes:
        with reading(self):
            return base64.b64decode(load_label_json(self.path, _BYTES)["imageData"])

    def __str__(self) -> str:
        return f"{self.path}, imageData"


@dataclass(frozen=True)
class _Decoded:
    content: bytes
    place: str

    def __call__(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return self.place


def write_labelme(
    sink: "Sink", polygons: Iterable[tuple[str, Any]], size: tuple[int, int], pixels: Image.Image | None = None
) -> None:
    """Write labelme/NAME.json, and copy the input image beside it.

    Each polygon is a label and a list of [x, y] lists. `size` is (width, height). `pixels` is as in `copy_image`.
    """
    document: dict[str, Any] = {
        "version": _VERSION,
        "flags": {},
        "shapes": [
            {"label": label, "points": outline, "group_id": None, "shape_type": "polygon", "flags": {}}
            for label, outline in polygons
        ],
        "imagePath": copy_image(sink, "labelme", pixels).name,
        "imageData": None,
        "imageHeight": size[1],
        "imageWidth": size[0],
    }
    sink.text(LABELME_PATTERN, json.dumps(document) + "\n")


FORMAT = Format("LabelMe", "NAME.json with `shapes` for each image", find, rank=40)
