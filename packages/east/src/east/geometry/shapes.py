"""The polygon operations that need Shapely, which prediction avoids importing."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from east.geometry.quads import Floats

Geometries = NDArray[np.object_]


def to_shapely(polygons: Sequence[Floats] | Floats) -> Geometries:
    if not len(polygons):
        return np.empty(0, object)
    owners = np.repeat(np.arange(len(polygons)), [len(polygon) for polygon in polygons])
    return np.asarray(shapely.polygons(shapely.linearrings(np.concatenate(list(polygons)), indices=owners)))


def untangled(polygon: Floats) -> Floats:
    """The polygon itself or, if its outline crosses or touches itself, the largest piece that it encloses."""
    shape = shapely.Polygon(polygon)
    if shape.is_valid:
        return polygon
    pieces = shapely.get_parts(shapely.make_valid(shape, method="structure", keep_collapsed=False))
    if shapely.is_empty(pieces).all():
        return polygon
    return shapely.get_coordinates(pieces[shapely.area(pieces).argmax()].exterior)[:-1]
