"""The random augmentations that both heads use."""

import math

import numpy as np
from numpy.typing import NDArray

from east.config import AugmentConfig
from east.geometry.quads import Floats, rotation


def random_warp(augment: AugmentConfig, rng: np.random.Generator) -> Floats:
    zoom, stretch = augment.zoom ** rng.uniform(-1, 1), augment.stretch ** rng.uniform(-0.5, 0.5)
    angle = math.radians(rng.uniform(-1, 1) * augment.rotation) if rng.random() < augment.rotated else 0.0
    return np.asarray(rotation(-angle) * (zoom * stretch, zoom / stretch))


def clamp_crop_centre(centre: Floats, size: NDArray[np.int64], span: Floats | float) -> Floats:
    """Move a crop that is `span` wide into an image of this size. It may overhang a little, as padding does."""
    margin = np.minimum(0.45 * span, size / 2)
    return np.asarray(np.clip(centre, margin, size - margin), np.float64)


def recolour(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Shuffle the channels of (H, W, 3), perhaps invert them, and change contrast and brightness."""
    gain = np.exp(rng.uniform(-0.5, 0.2) + rng.uniform(-0.1, 0.1, 3)) * rng.choice([-1, 1], p=[0.3, 0.7])
    changed = (pixels[..., rng.permutation(3)] - np.float32(128)) * gain.astype(np.float32)
    return np.asarray((changed + np.float32(128 + rng.uniform(-25, 25))).clip(0, 255), np.uint8)
