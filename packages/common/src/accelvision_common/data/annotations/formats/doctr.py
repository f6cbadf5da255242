"""docTR's labels.json, which gives the polygons of each picture in the images/ folder beside it."""

from functools import partial
from pathlib import Path
from typing import Any

from accelvision_common.data.annotations.alignment import Frame
from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import corners, load_json, points, reading, stated_size
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet, Shape
from accelvision_common.data.images import ImageFile
from accelvision_common.errors import require


def find(folder: Folder) -> AnnotationSet | None:
    images = []
    for file in folder.files(".json", mark=rb'"img_(hash|dimensions)"\s*:|\.\w{3,4}"\s*:\s*\{\s*"polygons"\s*:'):
        images += _from_file(file, folder)
    return (
        AnnotationSet(FORMAT.name, images, unlabelled=folder.beside([one.image for one in images])) if images else None
    )


def _from_file(file: Path, folder: Folder) -> list[AnnotatedImage]:
    document, split = load_json(file), folder.split(file, by_name=True)
    require(isinstance(document, dict), f"{file} must be an object with an entry for each picture.")
    pictures = folder.resolver.images(list(document), file.parent / "images", file.parent, split=split)
    return [
        AnnotatedImage(picture, partial(_annotation, f"{file}, image {name}", entry, picture), split)
        for (name, entry), picture in zip(document.items(), pictures, strict=True)
    ]


def _annotation(location: str, entry: Any, picture: ImageFile) -> Annotation:
    with reading(location):
        by_class = entry["polygons"] if isinstance(entry["polygons"], dict) else {"words": entry["polygons"]}
        shapes = tuple(_shape(label, polygon) for label, polygons in by_class.items() for polygon in polygons)
        size = stated_size(*entry["img_dimensions"][1::-1]) if entry.get("img_dimensions") else None
    # docTR itself never reads the size, so files have its sides in either order. It can only show a resized picture.
    fits = size is None or sorted(size) == sorted(Frame.examine(picture)[0].size)
    return Annotation(location, shapes, None if fits else size)


def _shape(label: str, polygon: Any) -> Shape:
    outline = points(polygon, least=2)
    return (
        Shape(label, "box", (corners(*outline.ravel()),)) if len(outline) == 2 else Shape(label, "polygon", (outline,))
    )


FORMAT = Format("docTR", "labels.json with `polygons`, beside images/", find, rank=25)
