"""areas.csv: how much of each image each class covers."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.inference import strips
from refinenet.segmentation.decoding import count_pixels

if TYPE_CHECKING:
    from refinenet.data.formats.grids import Grid

AREAS_FILE = "areas.csv"
AREAS_HEADER = ("picture", "class_index", "class", "pixels", "share", "map_area")

_PROJECTED = 1  # GeoTIFF's model type
_WEB_MERCATOR, _WORLD_MERCATOR = (3857, 3785), 3395  # EPSG codes
_CYLINDRICAL = (3832, 3994, 4087, 32662)  # EPSG codes of other Mercator and of equirectangular maps
_CYLINDRICAL_METHODS = (7, 17, 20)  # GeoTIFF's codes for Mercator, equirectangular and Miller
_EARTH_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669438  # WGS 84


def map_areas(classes: NDArray[Any], count: int, grid: "Grid") -> list[float] | None:
    """The ground area of each class in the squared unit of the map, for `classes` in the orientation of `grid`.

    Mercator's enlargement is removed. None for degrees, and for other projections that enlarge by latitude.
    """
    keys, pixel_area = grid.keys, abs(np.linalg.det(grid.transform[:2, :2]))
    citation = " ".join(str(value) for key, value in keys.items() if "Citation" in key)
    is_web = grid.epsg in _WEB_MERCATOR or re.search(r"(?i)(web|pseudo).mercator|mercator.auxiliary", citation)
    if not is_web and grid.epsg != _WORLD_MERCATOR:
        is_distorted = grid.epsg in _CYLINDRICAL or keys.get("ProjCoordTransGeoKey") in _CYLINDRICAL_METHODS
        is_usable = keys.get("GTModelTypeGeoKey") == _PROJECTED and not is_distorted
        return list(map(float, pixel_area * count_pixels(classes, count))) if is_usable else None
    areas, (height, width) = np.zeros(count), classes.shape
    for rows in strips(height, 8 * width):
        per_column, per_row, top = grid.transform[1]
        y = top + per_column * (np.arange(width) + 0.5) + per_row * (np.arange(height)[rows, None] + 0.5)
        latitude = np.arctan(np.sinh(y / _EARTH_RADIUS))
        if not is_web:  # from the conformal to the geodetic latitude
            latitude += _ECCENTRICITY_SQUARED / 2 * np.sin(2 * latitude)
        flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        scale = np.cos(latitude) ** 2 / flattening * ((1 - _ECCENTRICITY_SQUARED) / flattening if is_web else 1)
        areas += np.bincount(classes[rows].ravel(), scale.ravel(), count)
    return list(map(float, pixel_area * areas))


def area_rows(image: str, pixels: Sequence[int], on_map: Sequence[float] | None, names: Sequence[str]) -> Iterator[Any]:
    """An image's rows. `pixels` and, for a projected GeoTIFF, `on_map` have a value for each class."""
    total = sum(pixels)
    for index, name in enumerate(names):
        area = None if on_map is None else float(f"{on_map[index]:.12g}")
        yield image, index, name, pixels[index], float(f"{pixels[index] / total:.6g}"), area
