"""Colour augmentation of Pillow images.

`random_jitter` is the usual change of brightness, contrast and saturation. A task with its own tone curve uses
`saturate` for that one step.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.media.multiband import MultibandImage

_LUMA = np.array([0.299, 0.587, 0.114])


def random_jitter(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    """Apply `jitter` with three factors drawn from 1 +- `strength`. A strength of 0 draws no random number."""
    return jitter(image, *rng.uniform(1 - strength, 1 + strength, 3)) if strength else image


def jitter(image: Image.Image, brightness: float, contrast: float, saturation: float) -> Image.Image:
    """Apply the factors of Pillow's three enhancers as one affine map, which is faster and clips only once."""
    if isinstance(image, MultibandImage):  # its bands are not colours, so saturation does not apply
        level = np.mean([np.mean(band) for band in map(np.asarray, image.bands)])
        table = (brightness * (level + contrast * (np.arange(256) - level))).round().clip(0, 255).astype(int).tolist()
        return MultibandImage([band.point(table) for band in image.bands])
    mean = _LUMA @ np.asarray(image.resize((1, 1), Image.Resampling.BOX))[0, 0]
    return _mix(image, brightness * contrast * _saturation_matrix(saturation), brightness * (1 - contrast) * mean)


def saturate(image: Image.Image, saturation: float) -> Image.Image:
    """Scale the saturation of an RGB image. 0 makes it grey, and 1 leaves it unchanged."""
    return _mix(image, _saturation_matrix(saturation), 0.0)


def _saturation_matrix(saturation: float) -> NDArray[np.float64]:
    return np.asarray(saturation * np.eye(3) + (1 - saturation) * _LUMA)


def _mix(image: Image.Image, matrix: NDArray[np.float64], offset: float) -> Image.Image:
    return image.convert("RGB", tuple(value for row in matrix.tolist() for value in (*row, offset)))
