"""The rule by which images are resized. It is stored with a model, so that training and prediction agree."""

import math
from dataclasses import dataclass, replace
from typing import Self

from PIL import Image

from east.config import Resampling, ResizeMode

Size = tuple[int, int]
"""Width and height, in pixels."""

PADDING = (128, 128, 128)
"""The colour that the network sees beyond an image's edges."""
MAX_ENLARGEMENT = 4.0

_MIN_LEVEL_SIDE = 16
_MAX_LEVEL_PIXELS = 4096**2


@dataclass(frozen=True, kw_only=True)
class ResizeRule:
    mode: ResizeMode = "squash"
    size: int = 736
    scale: float = 1.0
    resampling: Resampling = "nearest"
    max_size: int | None = None
    octaves: int = 1
    text_height: float = 22.0
    """For a pyramid: the text height that the network was trained at, in input pixels."""

    def resized(self, width: int, height: int) -> Size:
        """The size of an image, or of its pyramid's finest level."""
        if self.mode == "squash":
            return self.size, self.size
        factor = self.size / max(width, height)
        if self.mode != "fit":
            factor = max(factor, self.scale)
        if self.max_size:
            factor = min(factor, self.max_size / math.sqrt(width * height))
        return max(round(width * factor), 1), max(round(height * factor), 1)

    def levels(self, width: int, height: int) -> list[Size]:
        """The sizes at which the network sees an image, the finest first."""
        sizes = [self.resized(width, height)]
        while len(sizes) < self.octaves and (size := coarser(sizes[-1])):
            sizes.append(size)
        return sizes

    def at_scale(self, scale: float) -> Self:
        """The rule that resizes every image by exactly this factor, without a pyramid."""
        return replace(self, mode="scale", scale=scale, size=0, max_size=None, octaves=1)

    @property
    def filter(self) -> Image.Resampling:
        return Image.Resampling[self.resampling.upper()]

    def apply(self, image: Image.Image) -> Image.Image:
        return image.resize(self.resized(*image.size), self.filter)

    def __str__(self) -> str:
        if self.mode == "squash":
            return f"squashed to {self.size} x {self.size} px"
        if self.mode == "fit":
            return f"longer side to {self.size} px"
        parts = {
            f"scaled by {self.scale:g}": True,
            f"longer side at least {self.size} px": self.size,
            f"at most the pixels of {self.max_size} x {self.max_size}": self.max_size,
            f"then halved, for {self.octaves} levels": self.octaves > 1,
        }
        return ", ".join(part for part, applies in parts.items() if applies)


def coarser(level: Size) -> Size | None:
    """The next smaller size in a pyramid, or None if it is too small to hold text."""
    width, height = (math.ceil(side / 2) for side in level)
    return (width, height) if min(width, height) >= _MIN_LEVEL_SIDE else None


def finer(level: Size, image: Size) -> Size | None:
    """The next larger size in a pyramid, or None if it exceeds the limit on enlargement or on pixels."""
    width, height = (2 * side for side in level)
    return (width, height) if width <= MAX_ENLARGEMENT * image[0] and width * height <= _MAX_LEVEL_PIXELS else None
