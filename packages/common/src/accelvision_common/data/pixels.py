"""Pictures as Pillow holds them, and as uint8 tensors (C, H, W)."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.data.multiband import MultibandImage, from_bands


def to_tensor(image: Image.Image) -> Tensor:
    if isinstance(image, MultibandImage):
        return torch.from_numpy(np.stack([np.asarray(band) for band in image.bands]))
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def to_image(pixels: Tensor) -> Image.Image:
    if len(pixels) not in (1, 3):
        return from_bands([Image.fromarray(band) for band in pixels.cpu().numpy()])
    return Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).cpu().numpy())
