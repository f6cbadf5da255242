"""Images with two bands or more than three, for which Pillow has no mode."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


class MultibandImage(Image.Image):
    """An RGB preview that carries any number of 8-bit bands through `resize`, `crop` and `transpose`.

    All other operations, such as drawing and saving, see only the preview. `to_array` returns all `bands`.
    """

    def __init__(self, bands: Sequence[Image.Image]) -> None:
        preview = Image.merge("RGB", bands[:3] if len(bands) >= 3 else 3 * [bands[0]])
        vars(self).update(vars(preview))
        self.bands = tuple(bands)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bands,)

    def resize(self, *args: Any, **kwargs: Any) -> Image.Image:
        return self._map(lambda band: band.resize(*args, **kwargs))

    def crop(self, *args: Any, **kwargs: Any) -> Image.Image:
        return self._map(lambda band: band.crop(*args, **kwargs))

    def transpose(self, method: Image.Transpose) -> Image.Image:
        return self._map(lambda band: band.transpose(method))

    def save_bands(self, path: Path) -> None:
        """Save all the bands as a TIFF file."""
        import tifffile  # slow to import, and seldom needed

        tifffile.imwrite(
            path, np.dstack([np.asarray(band) for band in self.bands]), photometric="minisblack", planarconfig="contig"
        )

    def _map(self, operation: Callable[[Image.Image], Image.Image]) -> Image.Image:
        return MultibandImage([operation(band) for band in self.bands])


def from_bands(bands: Sequence[Image.Image]) -> Image.Image:
    """Merge one band into a grey image, three into RGB, and any other number into a `MultibandImage`."""
    if len(bands) in (1, 3):
        return Image.merge("L" if len(bands) == 1 else "RGB", bands)
    return MultibandImage(bands)
