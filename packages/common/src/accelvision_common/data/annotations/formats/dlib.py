"""dlib's XML, as its labelling tool imglab writes it: boxes, with or without named parts."""

from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import corners, numbers, reading, stated_size
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet, Shape
from accelvision_common.io import limits

_LABEL = "object"  # for a box without a label


def find(folder: Folder) -> AnnotationSet | None:
    roots = folder.documents(folder.files(".xml"), "dataset/images")
    # dlib's own examples have a file of boxes beside each file of landmarks.
    with_parts = {file: root for file, root in roots.items() if root.find("images/image/box/part") is not None}
    roots = with_parts or roots
    parts = _part_names({part.get("name", "") for root in roots.values() for part in root.iter("part")})
    lists = {}
    for file, root in roots.items():
        listed = root.findall("images/image")
        images = [
            AnnotatedImage(image, partial(_annotation, f"{file}, image {entry.get('file')}", entry, parts))
            for entry, image in zip(listed, folder.listed(file, [one.get("file", "") for one in listed]), strict=True)
        ]
        labels = dict.fromkeys(map(_label, root.iterfind("images/image/box")))
        lists[file] = AnnotationSet(FORMAT.name, images, tuple(labels))
    return folder.from_lists(FORMAT.name, lists) if any(one.images for one in lists.values()) else None


def _part_names(names: set[str]) -> tuple[str, ...]:
    """Sort by name as dlib does, except that 2 comes before 10."""
    return tuple(sorted(names, key=lambda name: (len(name) * name.isdecimal(), name)))


def _label(box: Element) -> str:
    return (box.findtext("label") or "").strip() or _LABEL


def _annotation(location: str, image: Element, parts: Sequence[str]) -> Annotation:
    with reading(location):
        size, boxes = stated_size(image.get("width"), image.get("height")), image.findall("box")
        if len(boxes) * len(parts) > limits.ANNOTATION_BYTES // 24:
            raise ValueError(f"has {len(boxes):,} boxes of {len(parts):,} parts, which is more than can be read")
        return Annotation(location, tuple(_shape(box, parts) for box in boxes), size)


def _shape(box: Element, parts: Sequence[str]) -> Shape:
    left, top, width, height = numbers([box.attrib[name] for name in ("left", "top", "width", "height")])
    given = {part.get("name", ""): numbers([part.attrib["x"], part.attrib["y"], 2]) for part in box.iterfind("part")}
    if len(given) < len(box.findall("part")):
        raise ValueError("a box has several parts of one name")
    keypoints = np.array([given.get(name, (0, 0, 0)) for name in parts], np.float64) if given else None
    outline = corners(left, top, left + width, top + height)
    return Shape(_label(box), "box", (outline,), keypoints=keypoints, attributes=box.attrib)


FORMAT = Format("dlib", "an .xml file of imglab, with <dataset>, <images> and <box>", find, rank=70)
