"""CVAT's own XML, for images and for video."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import (
    corners,
    ellipse,
    from_runs,
    load_xml,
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
    Category,
    Floats,
    Shape,
)
from accelvision_common.data.pairing import split_of

_SHAPELESS = ("tag", "attribute", "cuboid")


@dataclass
class _Picture:
    name: str
    subset: str
    size: tuple[str | None, str | None]
    id: str | None = None
    video: str | None = None
    frame: int | None = None
    shapes: list[tuple[Element, Element | None]] = field(default_factory=list)
    """Each with its track, if it has one."""


def find(folder: Folder) -> AnnotationSet | None:
    images: list[AnnotatedImage] = []
    categories: dict[str, Category] = {}
    for file in folder.files(".xml", mark=rb"<annotations[\s>]"):
        root = load_xml(file)
        with reading(file):
            categories |= _categories(root)
            by_subset = defaultdict(list)
            for picture in (*_images(root), *_frames(root, file)):
                by_subset[picture.subset].append(picture)
        for subset, pictures in by_subset.items():
            split = split_of([subset]) if split_of([subset]) != "unsplit" else folder.split(file, by_name=True)
            starts = file.parent / "images" / subset, file.parent / "images", file.parent
            found = folder.resolver.images(_file_names(pictures, folder), *starts, split=split)
            for one, image in zip(pictures, found, strict=True):
                read = partial(_annotation, f"{file}, image {one.name}", one, categories)
                images.append(AnnotatedImage(image, read, split, one.id, one.video, one.frame))
    if not images:
        return None
    return AnnotationSet(FORMAT.name, images, tuple(categories.values()), folder.beside([one.image for one in images]))


def _categories(root: Element) -> dict[str, Category]:
    """The points of a skeleton are labels of their own, which name it as their parent."""
    labels = root.findall("meta//labels/label")
    keypoints = defaultdict(list)
    for label in labels:
        keypoints[label.findtext("parent")].append(label.findtext("name", "").strip())
    categories = {}
    for label in labels:
        if not label.findtext("parent"):
            name, colour = label.findtext("name", "").strip(), label.findtext("color", "").strip()
            rgb = bytes.fromhex(colour[1:]) if re.fullmatch(r"#[0-9a-fA-F]{6}", colour) else None
            names = tuple(dict.fromkeys(keypoints[name]))
            categories[name] = Category(name, (rgb[0], rgb[1], rgb[2]) if rgb else None, names)
    return categories


def _images(root: Element) -> Iterator[_Picture]:
    subset = root.findtext("meta/task/subset") or root.findtext("meta/job/subset") or ""
    for image in root.findall("image"):
        size = image.get("width"), image.get("height")
        shapes: list[tuple[Element, Element | None]] = [(shape, None) for shape in image]
        yield _Picture(image.attrib["name"], image.get("subset", subset), size, image.get("id"), shapes=shapes)


def _frames(root: Element, file: Path) -> list[_Picture]:
    """The frames that have a shape. CVAT writes every frame of a track, also those that it interpolates."""
    tasks = {task.findtext("id"): task for task in root.findall("meta//task")}
    frames: dict[tuple[str | None, int], _Picture] = {}
    for track in root.findall("track"):
        task_id = track.get("task_id")
        about = tasks.get(task_id, root)
        size = about.findtext(".//original_size/width"), about.findtext(".//original_size/height")
        video = f"{file}, task {task_id}" if task_id else str(file)
        for shape in track:
            if shape.get("outside") != "1":
                frame = int(shape.attrib["frame"])
                picture = _Picture(f"frame_{frame:06d}", track.get("subset", ""), size, str(frame), video, frame)
                frames.setdefault((task_id, frame), picture).shapes.append((shape, track))
    return sorted(frames.values(), key=lambda picture: (picture.video, picture.frame))


def _file_names(pictures: Sequence[_Picture], folder: Folder) -> list[str]:
    """A video's frames are named without their suffix."""
    if all(Path(picture.name).suffix for picture in pictures):
        return [picture.name for picture in pictures]
    suffixes = {file.stem: file.suffix for file in folder.pictures}
    return [one.name + suffixes.get(Path(one.name).name, "") for one in pictures]


def _annotation(location: str, picture: _Picture, categories: Mapping[str, Category]) -> Annotation:
    layers = []
    for number, (element, track) in enumerate(picture.shapes, 1):
        if element.tag not in _SHAPELESS and element.get("outside") != "1":
            with reading(place := f"{location}, shape {number}"):
                layers.append((int(element.get("z_order", 0)), _shape(element, track, categories, place)))
    layers.sort(key=lambda layer: layer[0])
    with reading(location):
        return Annotation(location, tuple(shape for _, shape in layers), stated_size(*picture.size))


def _shape(element: Element, track: Element | None, categories: Mapping[str, Category], place: str) -> Shape:
    label = (element if track is None else track).attrib["label"].strip()
    attributes = {entry.get("name", ""): entry.text or "" for entry in element.findall("attribute")}
    track_id = element.get("group_id") if track is None else track.get("id")
    shape = partial(Shape, label, attributes={"occluded": element.get("occluded"), **attributes}, track_id=track_id)

    def values(*names: str) -> list[float]:
        return list(numbers([element.attrib[name] for name in names]))

    radians = math.radians(numbers(element.get("rotation", 0)).item())
    match element.tag:
        case "polygon":
            return shape("polygon", (_points(element),))
        case "polyline":
            return shape("line", (_points(element),))
        case "points":
            return shape("points", (_points(element),), keypoints=np.insert(_points(element), 2, 2, axis=1))
        case "box":
            left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
            return shape("rectangle", (corners(left, top, right, bottom, radians),))
        case "ellipse":
            x, y, x_radius, y_radius = values("cx", "cy", "rx", "ry")
            return shape("polygon", (ellipse(x, y, x_radius, y_radius, radians),))
        case "mask":
            left, top, width, height = map(round, values("left", "top", "width", "height"))
            if stated_size(width, height) is None:
                raise ValueError("a mask needs a width and a height")
            runs = [int(run) for run in element.attrib["rle"].split(",")]
            if sum(runs) == (width + 1) * (height + 1):  # CVAT's first releases with masks stated one too few
                width, height = width + 1, height + 1
            decode = partial(_decode, runs, width, height, place)
            return shape("mask", (corners(left, top, left + width, top + height),), decode)
        case "skeleton":
            keypoints = _skeleton(element, categories[label].keypoints if label in categories else ())
            return shape("points", (keypoints[keypoints[:, 2] > 0, :2],), keypoints=keypoints)
    raise ValueError(f"CVAT has no shape <{element.tag}>")


def _points(element: Element) -> Floats:
    return points([pair.split(",") for pair in element.attrib["points"].strip("; ").split(";")])


def _skeleton(element: Element, names: Sequence[str]) -> Floats:
    """In the order of the label's points, which is not always that of the file."""
    found = {point.attrib["label"].strip(): point for point in element.findall("points")}
    keypoints = np.zeros((len(names or found), 3))
    for row, name in enumerate(names or found):
        if name in found and found[name].get("outside") != "1":
            keypoints[row] = *_points(found[name])[0], 1 if found[name].get("occluded") == "1" else 2
    return keypoints


def _decode(runs: Sequence[int], width: int, height: int, place: str) -> Bitmap:
    with reading(place):
        return from_runs(runs, height, width)


FORMAT = Format("CVAT", "annotations.xml with <image> or <track> elements", find, rank=20)
