"""PASCAL VOC's XML, one file for each image, with the rotated boxes and polygons that other tools have added to it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import (
    corners,
    load_label_text,
    load_label_xml,
    numbers,
    points,
    reading,
    stated_size,
)
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet, Shape
from accelvision_common.data.pairing import split_words
from accelvision_common.data.splits.names import UNSPLIT, name_splits, subset_splits
from accelvision_common.io import limits
from accelvision_common.media.images import BadSample, ImageFile


def find(folder: Folder) -> AnnotationSet | None:
    files = [file for file in folder.files(".xml") if "annotation" in folder.keys(file)]
    if not files:
        return None
    found, entries = folder.one_file_each(FORMAT.name, files, _read, partial(_image, folder))
    splits = _listed_splits(folder, found)
    entries = [(origin, replace(one, split=_split(origin, one, splits))) for origin, one in entries]
    lists = [file for file in folder.files(".txt") if "ImageSets" in file.parts]
    return folder.with_splits(replace(found, used=[*found.used, *lists]), entries)


def _listed_splits(folder: Folder, found: AnnotationSet) -> dict[tuple[Path, str], str]:
    """The split of each id in ImageSets/Main, by the folder that holds ImageSets."""
    lists = {}
    for file in folder.files(".txt"):
        # trainval.txt and the lists of single classes, such as cat_train.txt, are not splits.
        is_split = name_splits([file.stem]) or not (split_words([file.stem]) or "trainval" in file.stem.lower())
        if file.parent.parts[-2:] == ("ImageSets", "Main") and is_split:
            lists[file] = [
                line.strip().strip('"').replace("\\", "/") for line in load_label_text(file).strip().split("\n")
            ]
    named = {key for file, ids in lists.items() if name_splits([file.stem]) for key in ids}
    lists = {file: ids for file, ids in lists.items() if name_splits([file.stem]) or not named.issuperset(ids)}
    splits = subset_splits({file.stem for file in lists}, folder.path, found.readings)
    return {(file.parents[2], key): splits[file.stem] for file, ids in lists.items() for key in ids}


def _split(origin: Path, one: AnnotatedImage, splits: Mapping[tuple[Path, str], str]) -> str:
    """An id is the image's path below JPEGImages, without its suffix."""
    parts = one.image.name.rpartition(".")[0].split("/")
    keys = ((root, "/".join(parts[start:])) for root in (origin, *origin.parents) for start in range(len(parts)))
    return next((splits[key] for key in keys if key in splits), UNSPLIT)


def _read(path: Path) -> Annotation:
    root = load_label_xml(path, limits.ANNOTATION_BYTES)
    if root.tag != "annotation":
        raise BadSample(f"{path}: not a VOC file, because its root is not <annotation>")
    shapes = []
    for number, element in enumerate(root.findall("object"), 1):
        if element.findtext("deleted", "").strip() != "1":
            with reading(f"{path}, object {number}"):
                shapes.append(_shape(element))
    with reading(path):
        width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
        return Annotation(str(path), tuple(shapes), stated_size(width, height))


def _shape(element: Element) -> Shape:
    attributes = _fields(element)
    attributes |= {entry.findtext("name", ""): entry.findtext("value", "") for entry in element.iter("attribute")}
    shape = partial(Shape, attributes["name"], attributes=attributes)
    if (polygon := element.find("polygon")) is not None:
        if pairs := [(point.findtext("x"), point.findtext("y")) for point in polygon.findall("pt")]:
            return shape("polygon", (points(pairs),))
        fields = _fields(polygon)  # Roboflow's x1, y1, x2 and so on
        outline = [(fields[f"x{index}"], fields[f"y{index}"]) for index in range(1, len(fields) // 2 + 1)]
        return shape("polygon", (points(outline),))
    if (rotated := element.find("robndbox")) is not None:
        x, y, width, height, radians = _values(rotated, "cx", "cy", "w", "h", "angle")
        return shape("box", (corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2, radians),))
    if (box := element.find("bndbox")) is not None:
        left, top, right, bottom = _values(box, "xmin", "ymin", "xmax", "ymax")
        radians = math.radians(numbers(attributes.get("rotation") or 0).item())  # written by CVAT
        return shape("box", (corners(left, top, right, bottom, radians),))
    raise ValueError("has no <bndbox>, <robndbox> or <polygon>")


def _fields(element: Element) -> dict[str, str]:
    return {child.tag: (child.text or "").strip() for child in element if not len(child)}


def _values(element: Element, *names: str) -> list[float]:
    fields = _fields(element)
    return list(numbers([fields[name] for name in names]))


def _image(folder: Folder, path: Path) -> ImageFile:
    return folder.named_image(path, folder.load(path).findtext("filename", ""))


FORMAT = Format("VOC", "NAME.xml with <object> elements for each image", find, rank=50)
