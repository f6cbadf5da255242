"""YOLO's pose labels: a data set with its data.yaml, or the text files that Ultralytics writes with `save_txt`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from accelvision_common.data.annotations import Annotation, Frame, Shape, align
from accelvision_common.data.annotations.folder import Folder
from accelvision_common.data.annotations.formats import yolo
from accelvision_common.data.annotations.parsing import load_text
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.pairing import pair_by_name
from accelvision_common.errors import UserError, require
from c3dpo.data.formats.numbered import frame_numbers, series
from c3dpo.data.keypoints import UNKNOWN, Keypoints, Reading, Sample, collect, texts

_PROBED_FILES = 20
_BOX_MARGIN = 0.1  # of a box's size
_MIN_INSIDE = 0.75  # share of the visible points


@dataclass(frozen=True)
class Labels:
    """Those of one picture."""

    file: Path
    """The picture, or without one its label file."""
    read: Callable[[], Annotation]
    picture: ImageFile | None


@dataclass(frozen=True)
class PoseSet:
    splits: Mapping[str, Sequence[Labels]]
    names: tuple[str, ...]
    warnings: Sequence[str] = ()


def find_poses(path: Path) -> PoseSet | None:
    """In a folder, a data.yaml or one label file. None if there are no poses."""
    folder, splits = Folder(path, "keypoints"), defaultdict(list)
    settings = folder.files(".yaml", ".yml", mark=rb"""(?m)^\W*kpt_shape["']?\s*:""")
    notes = []
    try:
        found = yolo.find(folder) if settings and folder.pictures else None
    except UserError as error:  # the pictures that are here may be only a run's plots
        found, notes = None, [f"the splits follow the names of the folders, and not {settings[0].name}: {error}"]
    if found:
        for one in found.images:
            splits[one.split].append(Labels(Path(one.image.name), one.read, one.image))
        return PoseSet(splits, found.categories[0].keypoints if found.categories else (), found.warnings)

    if settings and path.is_file():
        folder = Folder(path.parent, "keypoints")
    files = folder.files(".txt", mark=yolo.FIRST_ROW)
    legend = yolo.read_legend(settings[0]) if settings else _implied_legend(files[:_PROBED_FILES])
    if legend is None or not files:
        return None
    pairing = pair_by_name(folder.root, folder.pictures, files)
    pictures = {label: folder.resolver.image(picture) for picture, own in pairing.candidates.items() for label in own}
    folders = {file.parent for file in files} - {folder.root}  # where a file that looks wrong is still meant as labels
    for file in sorted({*files, *(file for file in folder.files(".txt") if file.parent in folders)}):
        if file.name not in yolo.NAME_FILES:
            read = partial(yolo.read_yolo, file, legend)
            splits[folder.split(file)].append(Labels(file.relative_to(folder.root), read, pictures.get(file)))
    return PoseSet(splits, legend.keypoint_names, notes)


def read_poses(labels: Sequence[Labels], names: tuple[str, ...], source: object, reading: Reading) -> Keypoints:
    """One sample for each line, in pixels of its picture."""
    unsized = [one.file for one in labels if one.picture is None]
    require(
        reading.image_size or len(unsized) < len(labels),
        f"{source}: YOLO's coordinates are normalised to the picture, and the pictures are not here to give its shape. "
        "Give a folder that holds them too, or pass --image-size WIDTH HEIGHT.",
    )
    clips, frames = dict[Path, str](), dict[Path, int]()
    for name, files in series(one.file for one in labels).items():
        numbers = frame_numbers(files)
        frames |= numbers
        clips |= dict.fromkeys(numbers, name.stem)
    ordered = sorted(labels, key=lambda one: (clips.get(one.file, ""), frames.get(one.file, UNKNOWN)))
    items = [
        (one.file, annotation.location, index, shape)
        for one, annotation in reading.findings.inspect(ordered, partial(_in_pixels, reading=reading), "labels")
        for index, shape in enumerate(annotation.shapes)
    ]
    if not items:
        raise reading.findings.unusable(f"{source} has no poses that can be read.")

    def sample(item: tuple[Path, str, int, Shape]) -> Sample:
        file, _, _, shape = item
        if shape.keypoints is None:
            raise BadSample("has no keypoints")
        visible, track = reading.confident(shape.keypoints[:, 2]), shape.track_id or ""
        frame, clip = frames.get(file, UNKNOWN), clips.get(file, file.stem)
        return Sample(shape.keypoints[:, :2], visible, frame=frame, track=track, image=file.stem, clip=clip)

    keypoints = collect(items, [f"{place}, instance {index + 1}" for _, place, index, _ in items], sample, reading)
    ids = texts(f"{file.stem}:{shape.track_id or index}" for file, _, index, shape in items)
    return replace(keypoints, ids=ids, names=names)


def _in_pixels(labels: Labels, reading: Reading) -> Annotation:
    annotation = labels.read()
    if not annotation.shapes:
        return annotation
    if labels.picture is not None:
        return align(annotation, Frame.examine(labels.picture)[0])[0]
    if reading.image_size is None:
        raise BadSample(f"{labels.file}: has no picture to take its size from. Add it, or pass --image-size")
    return align(annotation, Frame(reading.image_size))[0]


def _implied_legend(files: Sequence[Path]) -> yolo.Legend | None:
    """Without a data.yaml: the number of keypoints, and of values for each, that puts them inside their boxes."""
    try:
        length = len(load_text(files[0]).strip().partition("\n")[0].split()) - 5 if files else 0
    except UserError:
        return None
    # A confidence and a track's id may follow the keypoints.
    for count, each in ((length // 3, 3), (length // 2 - 1, 2), (length // 2, 2)):
        legend = yolo.Legend({}, (count, each))
        if count >= 3 and _share_inside(files, legend) >= _MIN_INSIDE:
            return legend
    return None


def _share_inside(files: Sequence[Path], legend: yolo.Legend) -> float:
    inside: list[bool] = []
    for file in files:
        with suppress(BadSample):
            for shape in yolo.read_yolo(file, legend).shapes:
                if shape.keypoints is not None:
                    low, high = shape.parts[0].min(0), shape.parts[0].max(0)
                    points, margin = shape.keypoints[shape.keypoints[:, 2] >= 0.5, :2], _BOX_MARGIN * (high - low)
                    inside += ((points >= low - margin) & (points <= high + margin)).all(1).tolist()
    return float(np.mean(inside or [False]))
