"""A photo with its landmarks, before and after both are read and checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from accelvision_common.data.annotations import Frame, is_upright
from accelvision_common.data.dataset import Record
from accelvision_common.media.images import BadSample, ImageFile
from face3d.config import YAxis
from face3d.data.orientation import fits_only_as_stored, to_upright
from face3d.data.points import MAT, read_mat_points, read_point_file
from face3d.geometry.landmarks import COUNT, UPSIDE_DOWN, Points, flaw, flip_y


@dataclass(frozen=True, eq=False)
class Label:
    """A face's points as their file has them."""

    points: Points
    place: str
    y_up: bool
    """By the custom of their format."""
    size: tuple[int, int] | None = None
    """Of the photo, if the file states it."""
    normalized: bool = False


@dataclass(frozen=True, eq=False)
class Entry:
    """A face in a photo, and its labels, none of them read yet."""

    file: ImageFile
    label: Callable[[], Label]
    mask: ImageFile | None = None
    group: str | None = None
    """Default: its folder, since LFW and 300-VW have one for each person or clip."""
    video: str = ""
    video_frame: int = 0


Listing = list[Entry | BadSample]


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledPhoto(Record):
    size: tuple[int, int]
    landmarks: Points
    other_faces: Sequence[Points] = ()
    """The landmarks of the other labelled faces in the same image."""
    mask: ImageFile | None = None
    """Its skin attention, where that is given rather than computed."""
    mask_digest: str = ""
    mask_orientation: int = 1
    """The photo's EXIF tag, for a mask that was made of the photo as stored."""

    def content(self) -> Sequence[str | bytes]:
        return self.digest, self.mask_digest, self.landmarks.astype(np.float32).tobytes()


def read_photo(entry: Entry, y_axis: YAxis) -> LabelledPhoto:
    facts, label = entry.file.facts(), entry.label()
    frame = Frame(facts.stored_size, facts.orientation)
    y_up = y_axis == "up" or (y_axis == "auto" and label.y_up)
    landmarks = placed(replace(label, y_up=y_up), frame)
    if reason := flaw(landmarks, facts.size):
        remedy = f". If all labels have y {'down' if y_up else 'up'}, pass --y-axis {'down' if y_up else 'up'}"
        raise BadSample(f"{label.place}: {reason}{remedy if reason == UPSIDE_DOWN else ''}")
    mask_digest, mask_orientation = "", 1
    if entry.mask is not None:
        mask = entry.mask.facts()
        if mask.size not in (facts.size, frame.size):
            sizes = ["{} x {}".format(*size) for size in (mask.size, facts.size)]
            raise BadSample(f"{entry.mask.location}: is {sizes[0]}, and its photo is {sizes[1]}")
        mask_digest, mask_orientation = mask.digest, 1 if mask.size == facts.size else frame.orientation
    return LabelledPhoto(
        file=entry.file,
        digest=facts.digest,
        group=entry.file.name.rpartition("/")[0] if entry.group is None else entry.group,
        video=entry.video,
        video_frame=entry.video_frame,
        size=facts.size,
        landmarks=landmarks,
        mask=entry.mask,
        mask_digest=mask_digest,
        mask_orientation=mask_orientation,
    )


def placed(label: Label, frame: Frame) -> Points:
    """In the upright photo, with y down."""

    def within(size: tuple[int, int]) -> Points:
        points = label.points * size if label.normalized else label.points
        return flip_y(points, size[1]) if label.y_up else points

    upright, as_stored = within(frame.upright_size), to_upright(within(frame.size), frame)
    if label.size is not None and not label.size == frame.size == frame.upright_size:
        return upright if is_upright(frame, label.size, (), label.place) else as_stored
    return as_stored if fits_only_as_stored(upright, as_stored, frame) else upright


def label_in_file(path: Path) -> Label:
    if path.suffix.lower() == MAT:
        return Label(read_mat_points(path), str(path), y_up=False)
    points, is_ibug = read_point_file(path, [COUNT])
    return Label(points, str(path), y_up=not is_ibug)


def label_in_cell(cell: object, place: str) -> Label:
    try:
        points = np.array(cell, np.float64)
    except (ValueError, TypeError):
        points = np.empty(0)
    if points.shape not in ((COUNT, 2), (2 * COUNT,)) or not np.isfinite(points).all():
        raise BadSample(f"{place}: must be {COUNT} pairs of finite numbers")
    return Label(points.reshape(COUNT, 2), place, y_up=False)
