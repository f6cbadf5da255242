"""Resizes, crops and flips training images, in the original's five modes and one of ours."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from accelvision_common.inference import scale_to_shorter_side
from cyclegan.config import MIN_SIDE, Config


@dataclass(frozen=True)
class Placement:
    """The random part of preprocessing. The default is the centre, unflipped."""

    across: float = 0.5
    down: float = 0.5
    """The crop's position, as a share in [0, 1) of its range."""
    flip: bool = False
    zoom: float = 1.0


@dataclass(frozen=True)
class Preprocess:
    mode: str
    load_size: int
    crop_size: int
    flip: bool = True
    multiple: int = 4
    min_side: int = 4
    """The sides of an uncropped image must be multiples of `multiple`, and at least `min_side`."""
    zoom: float = 1.0

    @classmethod
    def of(cls, config: Config) -> Self:
        min_side = max(config.discriminator.min_side, MIN_SIDE)
        sizes = (config.load_size, config.crop_size)
        return cls(config.preprocess, *sizes, config.flip, config.generator.stride, min_side, config.zoom)

    @property
    def crops(self) -> bool:
        return self.mode.endswith("crop")

    def sample(self, rng: np.random.Generator) -> Placement:
        across, down, flip = rng.random(3)
        zoom = self.zoom ** rng.uniform(-1, 1) if self.zoom > 1 else 1.0  # a run without zoom draws no random number
        return Placement(across, down, self.flip and flip < 0.5, zoom)

    def scale(self, image: Image.Image) -> Image.Image:
        """The step before the crop. It is the same in every epoch."""
        width, height = image.size
        if self.mode == "resize_and_crop":
            width = height = self.load_size
        elif self.mode.startswith("scale_width"):
            width, height = self.load_size, int(max(self.load_size * height / width, self.crop_size))
        elif self.mode == "scale_shorter_and_crop":
            scale = scale_to_shorter_side(image.size, self.load_size)
            width, height = (max(round(side * scale), 1) for side in image.size)
        elif self.mode == "none":
            width, height = (max(4 * round(side / 4), 4) for side in image.size)
        if self.crops and min(width, height) < self.crop_size:  # enlarge an image that is too small to crop
            width, height = (-(-side * self.crop_size // min(width, height)) for side in (width, height))
        return image.resize((width, height), Image.Resampling.BICUBIC)

    def finish(self, image: Image.Image, placement: Placement) -> Image.Image:
        if self.crops:
            side = min(max(round(self.crop_size / placement.zoom), 1), *image.size)
            left = int(placement.across * (image.width - side + 1))
            top = int(placement.down * (image.height - side + 1))
            image = image.crop((left, top, left + side, top + side))
            if side != self.crop_size:
                image = image.resize((self.crop_size, self.crop_size), Image.Resampling.BICUBIC)
        else:  # at any other size, a generator's output would not match its input in the L1 losses
            image = image.resize((self._fitted(image.width), self._fitted(image.height)), Image.Resampling.BICUBIC)
        return ImageOps.mirror(image) if placement.flip else image

    def _fitted(self, side: int) -> int:
        return self.multiple * max(round(side / self.multiple), math.ceil(self.min_side / self.multiple))
