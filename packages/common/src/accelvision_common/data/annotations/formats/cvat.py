"""CVAT's own XML, for images and for video."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from accelvision_common.data.annotations.folder import Folder, Format
from accelvision_common.data.annotations.parsing import (
    corners,
    ellipse,
    from_runs,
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
)
from accelvision_common.data.pairing import split_words
from accelvision_common.data.splits.names import UNSPLIT, subset_splits
from accelvision_common.errors import require

_SHAPELESS = ("tag", "attribute", "cuboid")
_FRAME = re.compile(r"frame_(\d{1,9})")
_MAX_FRAMES = 10_000_000

_Labels = Mapping[str, Sequence[str]]
"""Each class, with the names of its points if it is a skeleton."""


@dataclass
class _Image:
    name: str
    subset: str
    size: tuple[str | None, str | None]
    video: str | None = None
    frame: int | None = None
    shapes: list[tuple[Element, Element | None]] = field(default_factory=list)
    """Each shape with its track, if it has one."""


def find(folder: Folder) -> AnnotationSet | None:
    labels: dict[Path, _Labels] = {}
    subsets: dict[tuple[Path, str], list[_Image]] = defaultdict(list)
    roots = folder.documents(folder.files(".xml"), "annotations")
    for file, root in roots.items():
        with reading(file):
            labels[file] = _labels(root)
            for item in (*_images(root, file), *_frames(root, file)):
                subsets[file, item.subset].append(item)
    if not subsets:
        return None
    readings: dict[str, str] = {}
    splits = subset_splits({subset for _, subset in subsets if subset}, folder.path, readings)
    lists = {file: AnnotationSet(FORMAT.name, [], tuple(labels[file])) for file, _ in subsets}
    merged = {name: keypoints for own in labels.values() for name, keypoints in own.items()}
    for (file, subset), items in subsets.items():
        split = splits.get(subset, UNSPLIT)
        starts = file.parent / "images" / subset, folder.root / subset, file.parent / "images", file.parent
        mentioned = min(split_words([subset]), default=folder.split(file, by_name=True))
        images = folder.resolver.images(_file_names(items, folder), *starts, split=mentioned)
        if roots[file].find("track") is not None:
            with reading(file):
                _check_numbering(roots[file], file, items, [image.source for image in images], folder)
        for one, image in zip(items, images, strict=True):
            read = partial(_annotation, f"{file}, image {one.name}", one, merged)
            lists[file].images.append(AnnotatedImage(image, read, split, one.video, one.frame))
    found = folder.from_lists(FORMAT.name, lists)
    trained = {one.read for one in found.images if one.split != "test"}
    for file, listed in lists.items():  # test data must not decide the order of a skeleton's points
        if any(one.read in trained for one in listed.images):
            merged.update(labels[file])
    return replace(found, readings=readings | found.readings)


def _labels(root: Element) -> _Labels:
    """The points of a skeleton are labels of their own, which name it as their parent."""
    labels = root.findall("meta//labels/label")
    keypoints = defaultdict(list)
    for label in labels:
        keypoints[label.findtext("parent")].append(label.findtext("name", "").strip())
    names = (label.findtext("name", "").strip() for label in labels if not label.findtext("parent"))
    return {name: tuple(dict.fromkeys(keypoints[name])) for name in names}


def _tasks(root: Element) -> dict[str | None, Element]:
    """The tasks of a project by `task_id`. An export of a single task or job has it under None."""
    tasks = {task.findtext("id"): task for task in root.findall("meta/project/tasks/task")}
    return tasks | {None: next(iter(root.findall("meta/task") + root.findall("meta/job")), Element("task"))}


def _video(file: Path, task_id: str | None) -> str:
    return f"{file}, task {task_id}" if task_id else str(file)


def _images(root: Element, file: Path) -> Iterator[_Image]:
    tasks = _tasks(root)
    for image in root.findall("image"):
        task = tasks.get(image.get("task_id"), tasks[None])
        subset, size = image.get("subset") or task.findtext("subset") or "", (image.get("width"), image.get("height"))
        item = _Image(image.attrib["name"], subset, size, shapes=[(one, None) for one in image])
        if task.findtext("mode") == "interpolation" and (number := _FRAME.fullmatch(Path(item.name).stem)):
            item.video, item.frame = _video(file, image.get("task_id")), int(number[1])
        yield item


def _frames(root: Element, file: Path) -> list[_Image]:
    """The frames that have a shape. CVAT writes every frame of a track, also those that it interpolates."""
    tasks = _tasks(root)
    frames: dict[tuple[str | None, int], _Image] = {}
    for track in root.findall("track"):
        task_id = track.get("task_id")
        task = tasks.get(task_id, tasks[None])
        about = root if task.find("original_size") is None and len(tasks) == 1 else task
        size = about.findtext(".//original_size/width"), about.findtext(".//original_size/height")
        subset = track.get("subset") or task.findtext("subset") or ""
        for shape in _track_shapes(track):
            frame = int(shape.attrib["frame"])
            item = _Image(f"frame_{frame:06d}", subset, size, _video(file, task_id), frame)
            frames.setdefault((task_id, frame), item).shapes.append((shape, track))
    return sorted(frames.values(), key=lambda item: (item.video, item.frame))


def _track_shapes(track: Element) -> Iterator[Element]:
    """The visible shapes of a track. A skeleton's points may be tracks within it, and are added to its shapes."""
    parts = defaultdict(list)
    for inner in track.findall("track"):
        for point in inner.findall("points"):
            parts[point.get("frame")].append(Element("points", point.attrib, label=inner.attrib["label"]))
    for shape in track:
        if shape.tag not in ("track", "attribute") and shape.get("outside") != "1":
            shape.extend(parts[shape.get("frame")])
            yield shape


def _check_numbering(
    root: Element, file: Path, items: Sequence[_Image], sources: Sequence[object], folder: Folder
) -> None:
    """Tracks give only frame numbers, so the images must be numbered as CVAT numbers the frames of their subset."""
    advice = "In CVAT, export as 'CVAT for images', with the images."
    files = [source for source in sources if isinstance(source, Path)]
    require(len(set(files)) == len(files), f"{file}: several of its tasks have the same frame numbers. {advice}")
    videos, expected, offset, has_stills = {one.video for one in items}, set[int](), 0, False
    tasks = _tasks(root)
    subsets = {task.findtext("subset") for key, task in tasks.items() if _video(file, key) in videos}
    for key, task in tasks.items():
        if task.findtext("subset") in subsets:  # a project numbers the tasks of a subset one after another
            start, size = (int(task.findtext(name) or 0) for name in ("start_frame", "size"))
            step = int((task.findtext("frame_filter") or "").partition("=")[2] or 1)
            expected.update(range(offset + start, offset + start + step * min(size, _MAX_FRAMES), step))
            offset += start + step * size
            has_stills |= task.findtext("mode") == "annotation" and _video(file, key) in videos
    folders = {image.parent for image in files}
    stems = (image.stem for image in folder.images if image.parent in folders)
    present = {int(match[1]) for match in map(_FRAME.fullmatch, stems) if match}
    require(
        not has_stills or (len(files) == len(sources) and expected <= present),
        f"{file} numbers the frames of a task of separate images, and does not say which image is which. {advice}",
    )
    if expected.issuperset(one.frame for one in items) and present - expected:
        require(
            expected <= present and min(present) != 1,
            f"{file} has frames {min(expected)} to {max(expected)}, and its images are numbered {min(present)} to "
            f"{max(present)}, so they are not CVAT's frames. (FFmpeg counts from 1, and CVAT from 0.) {advice}",
        )


def _file_names(items: Sequence[_Image], folder: Folder) -> list[str]:
    """A video's frames are named without their suffix."""
    if all(Path(item.name).suffix for item in items):
        return [item.name for item in items]
    suffixes = {file.stem: file.suffix for file in folder.images}
    return [one.name + suffixes.get(Path(one.name).name, "") for one in items]


def _annotation(location: str, item: _Image, labels: _Labels) -> Annotation:
    layers = []
    for number, (element, track) in enumerate(item.shapes, 1):
        if element.tag not in _SHAPELESS and element.get("outside") != "1":
            with reading(place := f"{location}, shape {number}"):
                layers.append((int(element.get("z_order", 0)), _shape(element, track, labels, place)))
    layers.sort(key=lambda layer: layer[0])
    with reading(location):
        return Annotation(location, tuple(shape for _, shape in layers), stated_size(*item.size))


def _shape(element: Element, track: Element | None, labels: _Labels, place: str) -> Shape:
    label = (element if track is None else track).attrib["label"].strip()
    attributes = {entry.get("name", ""): entry.text or "" for entry in element.findall("attribute")}
    shape = partial(Shape, label, attributes={"occluded": element.get("occluded"), **attributes})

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
            # CVAT's first releases with masks stated a size that is one pixel too small.
            if sum(runs) == (width + 1) * (height + 1):
                width, height = width + 1, height + 1
            decode = partial(_decode, runs, width, height, place)
            return shape("mask", (corners(left, top, left + width, top + height),), decode)
        case "skeleton":
            keypoints = _skeleton(element, labels.get(label, ()))
            return shape("points", (keypoints[keypoints[:, 2] > 0, :2],), keypoints=keypoints)
    raise ValueError(f"CVAT has no shape <{element.tag}>")


def _points(element: Element) -> Floats:
    return points([pair.split(",") for pair in element.attrib["points"].strip("; ").split(";")])


def _skeleton(element: Element, names: Sequence[str]) -> Floats:
    """The keypoints in the order of the label's points, which may differ from the file's order."""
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
