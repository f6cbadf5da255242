"""Augmentation: scale, pad, mirror and crop. Only the part of an image that the crop shows is resampled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from accelvision_common.media import MultibandImage, random_jitter
from accelvision_common.nn import Distortions
from refinenet.config import AugmentConfig, Config
from refinenet.segmentation.labels import VOID

_FIT_CHANCE = 0.2  # for albumentations: the chance of fitting the longer side, and that of fitting the shorter


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    config: AugmentConfig
    size: int
    crop_size: int
    shorter_side: int
    low_scale: float
    high_scale: float
    fill: tuple[int, ...]
    """The colour of padding, which the network's normalisation turns into zeros."""

    @classmethod
    def of(cls, config: Config, stage: int, mean: Sequence[float]) -> Self:
        names = ("crop_size", "shorter_side", "low_scale", "high_scale")
        own = {name: config.stages.each(name)[stage] for name in names}
        return cls(config=config.augment, size=config.size, fill=tuple(round(255 * value) for value in mean), **own)

    @property
    def distortions(self) -> Distortions:
        config = self.config
        return Distortions(
            vertical_flip=config.vertical_flip, rotation=config.rotation, blur=config.blur, noise=config.noise
        )

    def __call__(
        self, image: Image.Image, classes: Image.Image, rng: np.random.Generator, around: int | None = None
    ) -> tuple[Image.Image, Image.Image]:
        """A square crop of the image and its classes. With `around`, it includes a pixel of that class."""
        factor = self.size / min(image.size) if self.size else 1
        sides = round(image.width * factor), round(image.height * factor)
        scale = self.draw_scale(sides, rng)
        width, height = (max(round(side * scale), 1) for side in sides)
        x, y = draw_pixel(classes, around, rng)
        (left, right, pad_left), (top, bottom, pad_top) = self._span(width, x, rng), self._span(height, y, rng)
        box = (
            *(left * image.width / width, top * image.height / height),
            *(right * image.width / width, bottom * image.height / height),
        )
        smooth = Image.Resampling.BICUBIC if self.config.recipe == "densetorch" else Image.Resampling.BILINEAR
        shown = (right - left, bottom - top)
        # Pillow's nearest neighbour samples pixel centres, as its other filters do, so the two stay aligned.
        scaled = random_jitter(image.resize(shown, smooth, box), self.config.colour, rng)
        labels = classes.resize(shown, Image.Resampling.NEAREST, box)
        mirror = self.config.flip and rng.random() < 0.5

        def finish(part: Image.Image, fill: int | tuple[int, ...]) -> Image.Image:
            crop = Image.new(part.mode, (self.crop_size, self.crop_size), fill)
            crop.paste(part, (pad_left, pad_top))
            return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirror else crop

        if isinstance(scaled, MultibandImage):
            return MultibandImage(list(map(finish, scaled.bands, self.fill))), finish(labels, VOID)
        return finish(scaled, self.fill), finish(labels, VOID)

    def draw_scale(self, sides: tuple[int, int], rng: np.random.Generator) -> float:
        scale, choice = rng.uniform(self.low_scale, self.high_scale), rng.random()
        if self.config.recipe == "densetorch":
            return max(scale, self.shorter_side / min(sides))
        if choice < 2 * _FIT_CHANCE:
            return self.shorter_side / (max(sides) if choice < _FIT_CHANCE else min(sides))
        return scale if choice < 2 * _FIT_CHANCE + self.config.scale_chance else 1.0

    def _span(self, length: int, through: float | None, rng: np.random.Generator) -> tuple[int, int, int]:
        """Along one scaled side: where the crop starts and ends, and the padding before it."""
        spare = length - self.crop_size
        if spare <= 0:
            return 0, length, -spare // 2
        if through is None:
            start = int(rng.integers(spare + 1))
        else:
            start = min(max(math.floor(through * length - rng.uniform(0.15, 0.85) * self.crop_size), 0), spare)
        return start, start + self.crop_size, 0


def draw_pixel(classes: Image.Image, wanted: int | None, rng: np.random.Generator) -> tuple[float | None, float | None]:
    """The centre of a random pixel of one class, as fractions of the width and height."""
    if wanted is None or not len(pixels := np.flatnonzero(np.asarray(classes) == wanted)):
        return None, None
    row, column = divmod(int(rng.choice(pixels)), classes.width)
    return (column + 0.5) / classes.width, (row + 0.5) / classes.height
