"""Corrects labels that were made by a tool that ignores the EXIF orientation, as dlib and Pillow do."""

import numpy as np

from accelvision_common.data.annotations import ImageGeometry
from face3d.geometry.landmarks import COUNT, MIRRORED, Points, five_points, invalid_reason

# For each EXIF orientation: whether the stored image is flipped in x, flipped in y, and then transposed.
_EXIF_TRANSFORMS = {
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}
_FIVE_MIRRORED = (1, 0, 2, 4, 3)


def to_upright(points: Points, frame: ImageGeometry) -> Points:
    """Converts points of the stored image. If the orientation mirrors it, left and right points swap their indices."""
    steps = _EXIF_TRANSFORMS.get(frame.orientation, (False, False, False))
    points = np.where(steps[:2], np.subtract(frame.size, 1) - points, points)
    points = points[:, ::-1] if steps[2] else points
    return points[MIRRORED if len(points) == COUNT else list(_FIVE_MIRRORED)] if sum(steps) % 2 else points


def fits_only_as_stored(upright: Points, as_stored: Points, frame: ImageGeometry) -> bool:
    """Compares both readings of a label, each in the upright image. If both are valid, the level face is preferred."""
    if frame.orientation not in _EXIF_TRANSFORMS or invalid_reason(as_stored, frame.upright_size):
        return False
    return bool(invalid_reason(upright, frame.upright_size)) or (is_level(as_stored) and not is_level(upright))


def is_level(points: Points) -> bool:
    """Whether the mouth is below the eyes, to within 45 degrees."""
    five = five_points(points)
    x, y = five[3:].mean(axis=0) - five[:2].mean(axis=0)
    return bool(y > abs(x))
