"""LabelMe's JSON, one file for each image, which AnyLabeling and X-AnyLabeling also write."""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.formats.coco import json_files
from accelvision_common.data.annotations.parsing import (
    corners,
    ellipse,
    load_label_json,
    points,
    reading,
    stated_size,
)
from accelvision_common.data.annotations.records import Annotation, AnnotationSet, Bitmap, Shape
from accelvision_common.io import limits
from accelvision_common.media.images import BadSample, ImageFile

_BYTES = 8 * limits.ANNOTATION_BYTES  # since a file may embed its image
_THICKNESS = 10  # of lines and points in LabelMe's own masks


def find(folder: Folder) -> AnnotationSet | None:
    files = [file for file in json_files(folder) if folder.keys(file) & {"shapes", "imagePath"}]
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
    shape = partial(Shape, label, attributes=attributes)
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
    return np.asarray(ImageFile("mask", _Embedded(place, lambda: text)).open().convert("L")) > 0


def find_image(folder: Folder, path: Path) -> ImageFile:
    """An embedded image is used, unless the image file is exactly where `imagePath` says."""
    document = folder.load(path)
    written = str(document.get("imagePath"))
    image = folder.named_image(path, written)
    if document.get("imageData") and image.source != path.parent / written.replace("\\", "/"):
        return ImageFile(
            folder.resolver.image(path.with_suffix(".png")).name,
            _Embedded(f"{path}, imageData", partial(_image_data, path)),
        )
    return image


def _image_data(path: Path) -> Any:
    return load_label_json(path, _BYTES)["imageData"]


@dataclass(frozen=True)
class _Embedded:
    """The source of an `ImageFile` that is stored as Base64 text."""

    place: str
    read_text: Callable[[], str] = field(compare=False)

    def __call__(self) -> bytes:
        with reading(self.place):
            return base64.b64decode(self.read_text())

    def __str__(self) -> str:
        return self.place


FORMAT = Format("LabelMe", "NAME.json with `shapes` for each image", find, rank=40)
