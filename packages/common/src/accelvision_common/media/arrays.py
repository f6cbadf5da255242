"""Converts images between Pillow, and uint8 arrays or tensors (C, H, W). Only `to_tensor` imports torch."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.io import limits
from accelvision_common.media.multiband import MultibandImage, from_bands

if TYPE_CHECKING:
    from torch import Tensor

_STRIP_ROWS = 256


def to_array(image: Image.Image) -> NDArray[Any]:
    """Return an array (C, H, W), with the channels last in memory."""
    if isinstance(image, MultibandImage):
        return np.stack([np.asarray(band) for band in image.bands])
    return np.atleast_3d(_copy_pixels(image)).transpose(2, 0, 1)


def to_tensor(image: Image.Image) -> "Tensor":
    import torch

    return torch.from_numpy(to_array(image))


def to_image(pixels: "NDArray[Any] | Tensor") -> Image.Image:
    array = pixels if isinstance(pixels, np.ndarray) else pixels.cpu().numpy()
    if len(array) not in (1, 3):
        return from_bands([Image.fromarray(band) for band in array])
    return Image.fromarray(array[0] if len(array) == 1 else array.transpose(1, 2, 0))


def _copy_pixels(image: Image.Image) -> NDArray[Any]:
    """Pillow copies the pixels twice when it exports them, so a huge image is read in strips."""
    if image.width * image.height <= limits.HUGE_PIXELS:
        return np.array(image)
    row = np.asarray(image.crop((0, 0, image.width, 1)))[0]
    array = np.empty((image.height, *row.shape), row.dtype)
    for top in range(0, image.height, _STRIP_ROWS):
        array[top : top + _STRIP_ROWS] = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
    return array
