"""Where a photo's faces are: as a detector, a file or a program says."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from accelvision_common.data.annotations import Frame
from accelvision_common.errors import require
from accelvision_common.media.images import BadSample, ImageFile
from face3d.data.companions import DETECTIONS, Companions
from face3d.data.orientation import is_level
from face3d.data.points import PTS, read_points
from face3d.data.records import Label, placed
from face3d.geometry.landmarks import COUNT, FIVE, Points, flaw


@dataclass(frozen=True, eq=False)
class Detection:
    """What is known of a face before it has a mesh."""

    points: Points
    """Five or 68, in the photo."""
    confidence: float = 1.0
    """From 0 to 1, that it is a face. Given points have 1."""
    errors: Points | None = None
    """(68,): how many pixels off each is expected to be, where a network says so."""


def given_points(file: ImageFile, photo_size: tuple[int, int], companions: Companions) -> Points | None:
    """The 5 or 68 points, y down, in a photo's `detections/` file, if it has one."""
    path = companions.find(file.source, DETECTIONS, (".txt", PTS)) if isinstance(file.source, Path) else None
    if path is None:
        return None
    points = read_points(path, (len(FIVE), COUNT))
    if flaw(points, photo_size) or not is_level(points):  # perhaps found without the photo's EXIF rotation
        points = placed(Label(points, str(path), y_up=False), Frame.examine(file)[0])
    if reason := flaw(points, photo_size):
        raise BadSample(f"{path}: {reason}")
    return points


def checked_points(given: Any, photo_size: tuple[int, int]) -> Points:
    """The 5 or 68 points of a face, as a program gave them."""
    points = np.asarray(given.detach().cpu().double() if isinstance(given, Tensor) else given, np.float64)
    require(
        points.shape in ((len(FIVE), 2), (COUNT, 2)) and np.isfinite(points).all(),
        f"A face's points are finite numbers of shape (5, 2) or (68, 2), not {points.shape}.",
    )
    reason = flaw(points, photo_size)
    require(not reason, f"These are not a face's points: {reason}.")
    return points
