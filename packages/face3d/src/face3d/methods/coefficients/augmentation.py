"""Augmentation of an aligned crop and its labels."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from face3d.config import AugmentConfig
from face3d.geometry.landmarks import MIRRORED, Points
from face3d.geometry.windows import transformed


@dataclass(frozen=True)
class Augmentation:
    shift: tuple[int, int] = (0, 0)
    scale: float = 1.0
    degrees: float = 0.0
    flip: bool = False
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    """Factors on red, green and blue."""
    contrast: float = 1.0
    """The power that values from 0 to 1 are raised to."""

    @classmethod
    def sample(cls, config: AugmentConfig, rng: np.random.Generator) -> Self:
        across, down = rng.integers(-config.shift, config.shift, 2, endpoint=True).tolist()
        scale, rotation, side, brightness, contrast, *tint = rng.uniform(-1, 1, 8).tolist()
        return cls(
            shift=(across, down),
            scale=1 + config.scale * scale,
            degrees=config.rotation * rotation,
            flip=config.flip and side < 0,
            gains=tuple((1 + config.exposure * brightness) * (1 + config.exposure * part / 4) for part in tint),
            contrast=1 + config.exposure * contrast,
        )

    def matrix(self, size: int) -> NDArray[np.float64]:
        """The transform (3, 3) of a square of this side, in Pillow's coordinates, whose pixel centres lie at halves."""
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        rotation = self.scale * np.array([[cos, -sin], [sin, cos]])
        centre, matrix = np.full(2, size / 2), np.eye(3)
        matrix[:2, :2] = rotation * (-1 if self.flip else 1, 1)
        matrix[:2, 2] = centre + rotation @ self.shift - matrix[:2, :2] @ centre
        return matrix

    def warp_points(self, landmarks: Points, size: int) -> Points:
        moved = transformed(landmarks + 0.5, self.matrix(size)) - 0.5
        return moved[MIRRORED] if self.flip else moved

    def warp(self, image: Image.Image, size: int, resample: Image.Resampling) -> Image.Image:
        """The transformed square. `image` has the square in its centre, perhaps with a margin."""
        inverse = np.linalg.inv(self.matrix(size))[:2]
        inverse[:, 2] += (image.width - size) / 2
        return image.transform((size, size), Image.Transform.AFFINE, inverse.ravel().tolist(), resample)

    def adjust_colours(self, image: Image.Image) -> Image.Image:
        levels = np.outer(self.gains, np.linspace(0, 1, 256) ** self.contrast)
        return image.point(np.rint(255 * levels.clip(0, 1)).astype(int).ravel().tolist())
