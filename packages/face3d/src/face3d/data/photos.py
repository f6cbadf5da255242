"""A photo with its landmarks, before and after both are read and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.data.dataset import Record
from accelvision_common.data.images import BadSample, ImageFile
from face3d.config import YAxis
from face3d.data.points import read_points
from face3d.landmarks import COUNT, UPSIDE_DOWN, Points, flaw, flip_y


@dataclass(frozen=True, eq=False)
class Entry:
    """A photo and its labels, none of them read yet."""

    file: ImageFile
    landmarks: Path | Any
    """A file, or the cell of a table."""
    mask: ImageFile | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledPhoto(Record):
    size: tuple[int, int]
    landmarks: Points
    mask: ImageFile | None = None
    """Its skin attention, where that is given rather than computed."""
    mask_digest: str = ""

    def content(self) -> Sequence[str | bytes]:
        return self.digest, self.mask_digest, self.landmarks.astype(np.float32).tobytes()


def read_photo(entry: Entry, y_axis: YAxis) -> LabelledPhoto:
    facts = entry.file.facts()
    in_file = isinstance(entry.landmarks, Path)
    place = str(entry.landmarks) if in_file else f"the landmarks of {entry.file.location}"
    points = read_points(entry.landmarks, [COUNT]) if in_file else _from_cell(entry.landmarks, place)
    y_up = y_axis == "up" or (y_axis == "auto" and in_file)
    landmarks = flip_y(points, facts.size[1]) if y_up else points
    if reason := flaw(landmarks, facts.size):
        remedy = f". If all labels have y {'down' if y_up else 'up'}, pass --y-axis {'down' if y_up else 'up'}"
        raise BadSample(f"{place}: {reason}{remedy if reason == UPSIDE_DOWN else ''}")
    mask_digest = ""
    if entry.mask is not None:
        mask = entry.mask.facts()
        if mask.size != facts.size:
            sizes = ["{} x {}".format(*size) for size in (mask.size, facts.size)]
            raise BadSample(f"{entry.mask.location}: is {sizes[0]}, and its photo is {sizes[1]}")
        mask_digest = mask.digest
    return LabelledPhoto(
        file=entry.file,
        digest=facts.digest,
        group=entry.file.name.rpartition("/")[0],  # a folder for each person or clip, as in LFW and 300-VW
        size=facts.size,
        landmarks=landmarks,
        mask=entry.mask,
        mask_digest=mask_digest,
    )


def _from_cell(cell: object, place: str) -> Points:
    try:
        points = np.array(cell, np.float64)
    except (ValueError, TypeError):
        points = np.empty(0)
    if points.shape not in ((COUNT, 2), (2 * COUNT,)) or not np.isfinite(points).all():
        raise BadSample(f"{place}: must be {COUNT} pairs of finite numbers")
    return points.reshape(COUNT, 2)
