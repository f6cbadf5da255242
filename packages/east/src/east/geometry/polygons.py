"""Polygons, each an array (k, 2) of (x, y) in the coordinates of `east.geometry.quads`.

A ribbon is a polygon around text, clockwise from the text's top left: k/2 points along its top, and as many back
along its bottom. A quad is the shortest ribbon.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from east.geometry.quads import Floats, cross, length


def padded(polygons: Sequence[Floats]) -> Floats:
    """The polygons as one array (n, k, 2). The shorter ones repeat their last point, which changes no shape."""
    points = np.arange(max(map(len, polygons), default=4))
    return np.reshape([polygon.take(points, axis=0, mode="clip") for polygon in polygons], (-1, len(points), 2))


def length_and_thickness(polygon: Floats) -> tuple[float, float]:
    """The sides of a rectangle with the same area and perimeter: a line's length and height, however it bends."""
    following = _following(polygon)
    area, half_sum = abs(float(cross(polygon, following).sum())) / 2, float(length(following - polygon).sum()) / 4
    longer = max(half_sum + max(half_sum**2 - area, 0) ** 0.5, area**0.5, 1e-6)
    return longer, area / longer


def signed_distance(polygon: Floats, xs: Floats, ys: Floats) -> NDArray[np.float32]:
    """The distance (rows, columns) from each point of a grid to the outline, positive inside."""
    start_x, start_y, run, rise = np.hstack([polygon, _following(polygon) - polygon]).T[..., None, None].astype("f4")
    x, y = xs.astype(np.float32) - start_x, ys.astype(np.float32)[:, None] - start_y
    along = ((x * run + y * rise) / (run**2 + rise**2 + 1e-9)).clip(0, 1)
    distance = np.sqrt(((x - along * run) ** 2 + (y - along * rise) ** 2).min(axis=0))
    crossings = ((y >= 0) != (y >= rise)) & ((x * rise < y * run) == (rise > 0))  # of a ray to the right
    return np.asarray(np.where(np.logical_xor.reduce(crossings), distance, -distance))


def cell_window(polygon: Floats, cell: int, margin: float = 0) -> tuple[slice, slice]:
    """The rows and columns of the cells, each `cell` pixels wide, within `margin` of a polygon's bounds."""
    left, top = np.maximum((polygon.min(axis=0) - margin) // cell, 0).astype(int)
    right, bottom = np.maximum((polygon.max(axis=0) + margin) // cell + 1, 0).astype(int)
    return slice(top, bottom), slice(left, right)


def _following(polygon: Floats) -> Floats:
    return np.concatenate([polygon[1:], polygon[:1]])


def sides(ribbon: Floats) -> tuple[Floats, Floats]:
    """The top and the bottom of a ribbon, both from the start of the text to its end."""
    half = len(ribbon) // 2
    return ribbon[:half], ribbon[: half - 1 : -1]
