"""areas.csv: how much of each picture each class covers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.inference.tiling import strips
from accelvision_common.storage.spreadsheet import write_csv

AREAS_FILE = "areas.csv"
_HEADER = ("picture", "class_index", "class", "pixels", "share", "map_area")


@dataclass(frozen=True)
class Areas:
    picture: str
    pixels: list[int]
    """Of each class."""
    pixel_area: float | None
    """On the map, for a GeoTIFF."""

    def rows(self, names: Sequence[str]) -> Iterator[tuple[object, ...]]:
        total = sum(self.pixels)
        for index, (name, pixels) in enumerate(zip(names, self.pixels, strict=True)):
            on_map = None if self.pixel_area is None else float(f"{pixels * self.pixel_area:.12g}")
            yield self.picture, index, name, pixels, float(f"{pixels / total:.6g}"), on_map


def class_pixels(classes: NDArray[Any], count: int) -> NDArray[np.int64]:
    pixels = np.zeros(count, np.int64)
    for rows in strips(len(classes), 2 * classes.shape[1]):  # `bincount` widens each pixel to 8 bytes
        strip = classes[rows]
        pixels += np.bincount(strip[strip >= 0], minlength=count)  # unlabelled pixels are of no class
    return pixels


def write_areas(path: Path, areas: Iterable[Areas], names: Sequence[str]) -> None:
    write_csv(path, _HEADER, (row for one in areas for row in one.rows(names)))
