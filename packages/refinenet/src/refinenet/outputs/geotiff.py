"""Copies the georeferencing of a GeoTIFF to its mask."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.api import ImageFile
from accelvision_common.media import turned_upright
from refinenet.data.formats.grids import Grid
from refinenet.outputs.areas import map_areas

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS = 33550, 33922, 34264, 50844
_PLACEMENTS = (_TIE_POINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS)
_KEYS, _KEY_NUMBERS, _KEY_TEXTS = 34735, 34736, 34737  # the coordinate reference system
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # each of the others undoes itself
_TILE = 256  # pixels


@dataclass(frozen=True)
class Georeference:
    tags: dict[int, tuple[int, Any]]
    """The TIFF type and the value of each tag, by its code."""
    orientation: int
    grid: Grid | None

    @classmethod
    def of(cls, image: ImageFile) -> Self | None:
        """Return None if the image is not a GeoTIFF."""
        try:
            file = tifffile.TiffFile(image.source if isinstance(image.source, Path) else io.BytesIO(image.read()))
        except tifffile.TiffFileError:
            return None
        with file:
            found, tags = file.pages.first.tags, {}
            for code in (_PIXEL_SCALE, *_PLACEMENTS, _KEYS, _KEY_NUMBERS, _KEY_TEXTS):
                if (tag := found.get(code)) is None:
                    continue
                if code == _KEY_TEXTS:  # the keys point into it by offset, and tifffile strips and decodes its `value`
                    file.filehandle.seek(tag.valueoffset)
                    tags[code] = int(tag.dtype), file.filehandle.read(tag.count)
                else:
                    tags[code] = int(tag.dtype), np.ravel(tag.value).tolist()
            orientation = found.valueof("Orientation")
        is_placed = not tags.keys().isdisjoint(_PLACEMENTS)
        orientation = int(orientation) if isinstance(orientation, int) else 1
        return cls(tags, orientation, Grid.of(image)) if is_placed else None

    def as_stored(self, mask: Image.Image) -> Image.Image:
        """An upright mask in the orientation of the stored pixels, which is what the coordinates describe."""
        return turned_upright(mask, _INVERSE_ORIENTATIONS.get(self.orientation, self.orientation))

    def map_areas(self, classes: NDArray[Any], count: int) -> list[float] | None:
        """The ground area of each class in an upright class map, if the projection has one."""
        return map_areas(np.asarray(self.as_stored(Image.fromarray(classes))), count, self.grid) if self.grid else None

    def write(self, path: Path, mask: Image.Image) -> None:
        stored = self.as_stored(mask)
        colours = None
        if palette := mask.getpalette():
            colours = 257 * np.array([*palette, *bytes(768)][:768], np.uint16).reshape(256, 3).T
        tifffile.imwrite(
            path,
            np.asarray(stored),
            photometric="minisblack" if colours is None else "palette",
            colormap=colours,
            compression="zlib",
            tile=(_TILE, _TILE),
            metadata=None,
            extratags=[(code, kind, len(value), value, True) for code, (kind, value) in self.tags.items()],
        )
