"""Images as Pillow holds them, and as uint8 tensors (C, H, W)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from accelvision_common.io import limits
from accelvision_common.media.multiband import MultibandImage, from_bands

_STRIP_ROWS = 256


def to_tensor(image: Image.Image) -> Tensor:
    if isinstance(image, MultibandImage):
        return torch.from_numpy(np.stack([np.asarray(band) for band in image.bands]))
    return torch.from_numpy(np.atleast_3d(_to_array(image))).permute(2, 0, 1)


def _to_array(image: Image.Image) -> NDArray[Any]:
    """Pillow copies twice what it hands over, so a huge image is taken in strips."""
    if image.width * image.height <= limits.HUGE_PIXELS:
        return np.array(image)
    row = np.asarray(image.crop((0, 0, image.width, 1)))[0]
    array = np.empty((image.height, *row.shape), row.dtype)
    for top in range(0, image.height, _STRIP_ROWS):
        array[top : top + _STRIP_ROWS] = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
    return array


def to_image(pixels: Tensor) -> Image.Image:
    if len(pixels) not in (1, 3):
        return from_bands([Image.fromarray(band) for band in pixels.cpu().numpy()])
    return Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).cpu().numpy())
