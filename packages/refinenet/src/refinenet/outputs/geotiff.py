"""A GeoTIFF's place on the earth, carried over to its mask."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile
from PIL import Image

from accelvision_common.data.clips import Frame
from accelvision_common.data.images import ImageFile
from accelvision_common.data.raster import turned_upright

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS = 33550, 33922, 34264, 50844
_PLACEMENTS = (_TIE_POINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS)
_KEYS, _KEY_NUMBERS, _KEY_TEXTS = 34735, 34736, 34737  # the coordinate reference system
_MODEL_TYPE_KEY, _PROJECTED = 1024, 1
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # each of the others undoes itself
_TILE = 256  # pixels


@dataclass(frozen=True)
class Georeference:
    tags: dict[int, tuple[int, Any]]
    """The TIFF type and the value of each, by its code."""
    orientation: int

    @classmethod
    def of(cls, picture: ImageFile) -> Self | None:
        """None for a picture that is no GeoTIFF."""
        if isinstance(picture, Frame):
            return None
        try:
            file = tifffile.TiffFile(picture.source if isinstance(picture.source, Path) else io.BytesIO(picture.read()))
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
        return cls(tags, int(orientation) if isinstance(orientation, int) else 1) if is_placed else None

    @property
    def pixel_area(self) -> float | None:
        """In the squared unit of a projected coordinate system. None in degrees, where pixels differ in area."""
        keys, scale, matrix = (self.tags.get(code, (0, []))[1] for code in (_KEYS, _PIXEL_SCALE, _TRANSFORMATION))
        # After a header, each key is four numbers: its id, where its value is, a count, and the value.
        if dict(zip(keys[4::4], keys[7::4], strict=False)).get(_MODEL_TYPE_KEY) != _PROJECTED:
            return None
        if len(matrix) == 16:
            return float(abs(matrix[0] * matrix[5] - matrix[1] * matrix[4]))
        return float(abs(scale[0] * scale[1])) if len(scale) >= 2 else None

    def write(self, path: Path, mask: Image.Image) -> None:
        """`mask` is upright, and the coordinates are those of the pixels as they were stored."""
        stored = turned_upright(mask, _INVERSE_ORIENTATIONS.get(self.orientation, self.orientation))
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
