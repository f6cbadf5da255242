"""Statistics of an image's values, used to choose a mapping and to warn if it loses contrast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.media.pixel_mapping import PixelMapping, Range, nominal_range
from accelvision_common.media.raster import Raster

_OUTLIERS = 1e-4  # the fraction of a band's pixels, at each end, that may be hot or dead
_MAX_SAMPLED = 2**20  # pixels per band
_MAX_OPAQUE = 0.1  # fraction of the visible pixels. Cut-outs are mostly opaque, and infrared seldom saturates
_MIN_LEVELS = 24  # an image with fewer of the 255 levels looks flat


@dataclass(frozen=True, kw_only=True)
class PixelStats:
    """The fields are JSON types, so that they can be cached."""

    dtype: str
    bits: int
    is_deep: bool
    bands: Sequence[Sequence[float]]
    """For each band: its minimum and maximum, then the same without outliers. Empty if it has no valid value."""
    has_alpha: bool
    alpha_is_data: bool
    """Whether almost no pixel is opaque, as when infrared is saved as the fourth band."""
    frames: int

    @classmethod
    def of(cls, raster: Raster) -> Self:
        if isinstance(raster.pixels, Image.Image) and raster.pixels.mode in ("L", "RGB"):
            extrema = np.reshape(raster.pixels.getextrema(), (-1, 2)).tolist()
            bands, alpha_is_data = [2 * extremes for extremes in extrema], False
        else:
            values = raster.array()
            bands = [_extremes(raster, values[..., index]) for index in range(raster.band_count)]
            last = values[..., -1]
            alpha_is_data = raster.has_alpha and (last == raster.full_scale).sum() <= _MAX_OPAQUE * (last != 0).sum()
        return cls(
            dtype=raster.dtype.name,
            bits=raster.bits,
            is_deep=raster.is_deep,
            bands=bands,
            has_alpha=raster.has_alpha,
            alpha_is_data=bool(alpha_is_data),
            frames=raster.frames,
        )

    @property
    def kind(self) -> str:
        return np.dtype(self.dtype).kind

    @property
    def data_bands(self) -> int:
        """Number of bands, not counting alpha."""
        return len(self.bands) - self.has_alpha

    def extremes(self, mapping: PixelMapping) -> list[Sequence[float]]:
        """The entries of `bands` that `mapping` reads."""
        return [self.bands[index] for index in mapping.bands_in(len(self.bands), self.has_alpha) if self.bands[index]]

    def lost_contrast(self, mapping: PixelMapping) -> str | None:
        """Describe how `mapping` clips or flattens this image, or return None. Unscaled 8-bit images always pass."""
        value_range, extremes = mapping.range_of(self.is_deep), self.extremes(mapping)
        if not extremes or not (self.is_deep or value_range):
            return None
        low, high = span(extremes, robust=True)
        black, white = value_range or nominal_range(self.kind, self.bits, span(extremes)[1])
        shown = max(min(high, white) - max(low, black), 0)
        if low < high and (not shown or (shown < (high - low) / 2 and not mapping.is_window)):
            outcome = "clipped"
        elif low < high and 255 * shown / (white - black) < _MIN_LEVELS:
            outcome = "nearly flat"
        else:
            return None
        return f"has values from {low:g} to {high:g}, and is {outcome} when read as {black:g} to {white:g}"


def span(extremes: Sequence[Sequence[float]], robust: bool = False) -> Range:
    """The overall range of several entries of `PixelStats.bands`. `robust` leaves out the outliers."""
    return min(entry[2 * robust] for entry in extremes), max(entry[2 * robust + 1] for entry in extremes)


def _extremes(raster: Raster, band: NDArray[Any]) -> list[float]:
    values = band[raster.measured(band)]
    if not values.size:
        return []
    sample = np.sort(values[:: values.size // _MAX_SAMPLED + 1])
    outliers = int(np.ceil(_OUTLIERS * len(sample))) if len(sample) > 2 else 0
    return [float(value) for value in (values.min(), values.max(), sample[outliers], sample[-1 - outliers])]
