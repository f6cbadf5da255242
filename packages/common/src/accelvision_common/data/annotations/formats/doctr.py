"""docTR's labels.json, which gives the polygons of each image in the images/ folder beside it."""

from functools import partial
from typing import Any

from accelvision_common.data.annotations.alignment import ImageGeometry
from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.formats.coco import json_files
from accelvision_common.data.annotations.parsing import corners, points, reading, stated_size
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet, Shape
from accelvision_common.media.images import ImageFile


def find(folder: Folder) -> AnnotationSet | None:
    lists = {}
    for file, document in folder.documents(json_files(folder), "*/polygons").items():
        images = folder.listed(file, list(document), file.parent / "images")
        annotated = [
            AnnotatedImage(image, partial(_annotation, f"{file}, image {name}", entry, image))
            for (name, entry), image in zip(document.items(), images, strict=True)
        ]
        lists[file] = AnnotationSet(FORMAT.name, annotated)
    return folder.from_lists(FORMAT.name, lists) if lists else None


def _annotation(location: str, entry: Any, image: ImageFile) -> Annotation:
    with reading(location):
        by_class = entry["polygons"] if isinstance(entry["polygons"], dict) else {"words": entry["polygons"]}
        shapes = tuple(_shape(label, polygon) for label, polygons in by_class.items() for polygon in polygons)
        size = stated_size(*entry["img_dimensions"][1::-1]) if entry.get("img_dimensions") else None
    # docTR itself never reads the size, so files have its sides in either order. It only detects a resized image.
    fits = size is None or sorted(size) == sorted(ImageGeometry.examine(image)[0].size)
    return Annotation(location, shapes, None if fits else size)


def _shape(label: str, polygon: Any) -> Shape:
    outline = points(polygon, least=2)
    return (
        Shape(label, "box", (corners(*outline.ravel()),)) if len(outline) == 2 else Shape(label, "polygon", (outline,))
    )


FORMAT = Format("docTR", "labels.json with `polygons`, beside images/", find, rank=25)
