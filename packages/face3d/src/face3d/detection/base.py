"""A detected face, whether it comes from a detector, a file or a program."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from accelvision_common.errors import require
from accelvision_common.inference import is_tensor
from face3d.geometry.landmarks import COUNT, FIVE, Points, invalid_reason


@dataclass(frozen=True, eq=False)
class Detection:
    points: Points
    """5 or 68 points, in pixels of the image."""
    confidence: float = 1.0
    """The probability that it is a face. Points that the user gave have 1."""
    errors: Points | None = None
    """(68,): the expected error of each point in pixels, if a network predicts it."""


Detector = Callable[[Image.Image], list[Detection]]
"""Returns the faces in an image, largest first."""


def checked_points(given: Any, image_size: tuple[int, int]) -> Points:
    """Validate the 5 or 68 points that a Python call gave as an array, a tensor or a list."""
    points = np.asarray(given.detach().cpu().double() if is_tensor(given) else given, np.float64)
    require(
        points.shape in ((len(FIVE), 2), (COUNT, 2)) and np.isfinite(points).all(),
        f"A face's points must be finite numbers of shape (5, 2) or (68, 2), not {points.shape}.",
    )
    reason = invalid_reason(points, image_size)
    require(not reason, f"These are not a face's points: {reason}.")
    return points
