"""Resizing and augmenting an image together with its quads."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.config import AugmentConfig
from east.geometry.quads import Floats
from east.geometry.resize import PADDING, ResizeRule


def random_view(
    image: Image.Image, quads: Floats, rule: ResizeRule, augment: AugmentConfig, rng: np.random.Generator
) -> tuple[Image.Image, Floats]:
    """A square input for the network, and the quads in its pixels. Enlarging and warping resample only once."""
    size = np.array(rule.resized(*image.size))
    quads = quads * size / image.size
    side = augment.crop or rule.size
    warp = random_warp(augment, rng)
    if augment.crop is None and np.array_equal(warp, np.eye(2)):
        canvas = Image.new("RGB", (side, side), PADDING)
        canvas.paste(rule.apply(image))
        return canvas, quads

    if (size < image.size).any():  # a warp does not filter, so it would alias
        image = rule.apply(image)
    centre = _crop_centre(quads, size, side / math.sqrt(np.linalg.det(warp)), augment, rng)
    shift = side / 2 - warp @ centre
    back = (image.size / size)[:, None] * np.linalg.inv(warp)  # from the input's pixels to the image's
    matrix = np.column_stack([back, -back @ shift]).ravel().tolist()
    seen = image.transform((side, side), Image.Transform.AFFINE, matrix, rule.filter, fillcolor=PADDING)
    return seen, quads @ warp.T + shift


def random_warp(augment: AugmentConfig, rng: np.random.Generator) -> Floats:
    zoom, stretch = augment.zoom ** rng.uniform(-1, 1), augment.stretch ** rng.uniform(-0.5, 0.5)
    angle = math.radians(rng.uniform(-1, 1) * augment.rotation) if rng.random() < augment.rotated else 0.0
    rotation = np.array([(math.cos(angle), -math.sin(angle)), (math.sin(angle), math.cos(angle))])
    return np.asarray(rotation * (zoom * stretch, zoom / stretch))


def _crop_centre(
    quads: Floats, size: NDArray[np.int64], span: float, augment: AugmentConfig, rng: np.random.Generator
) -> Floats:
    """A point of the resized image, of which the crop will show a square of side `span`."""
    if augment.crop is None:
        return size / 2
    if len(quads) and rng.random() < augment.on_text:
        centre = rng.dirichlet(np.ones(4)) @ quads[rng.integers(len(quads))] + rng.uniform(-0.3, 0.3, 2) * span
    else:
        centre = rng.uniform(0, size)
    margin = np.minimum(0.45 * span, size / 2)  # a crop may overhang a little, as padding does in prediction
    return np.asarray(np.clip(centre, margin, size - margin), np.float64)


def recolour(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """(H, W, 3) in other colours. Text is text in any of them, light on dark or dark on light."""
    gain = np.exp(rng.uniform(-0.5, 0.2) + rng.uniform(-0.1, 0.1, 3)) * rng.choice([-1, 1], p=[0.3, 0.7])
    changed = (pixels[..., rng.permutation(3)] - np.float32(128)) * gain.astype(np.float32)
    return np.asarray((changed + np.float32(128 + rng.uniform(-25, 25))).clip(0, 255), np.uint8)
