"""Between Pillow pictures, 8-bit tensors, and the networks' range of [-1, 1]."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor


def in_channels(image: Image.Image, channels: int) -> Image.Image:
    return image.convert("L" if channels == 1 else "RGB")


def to_tensor(image: Image.Image) -> Tensor:
    """(C, H, W) uint8."""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def to_image(pixels: Tensor) -> Image.Image:
    """From (C, H, W) uint8."""
    return Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).cpu().numpy())


def to_signed(pixels: Tensor) -> Tensor:
    """8-bit values to [-1, 1]. Floats are taken to be there already."""
    return pixels if pixels.is_floating_point() else pixels / 127.5 - 1


def to_bytes(values: Tensor) -> Tensor:
    """The inverse of `to_signed`. It rounds, so every level survives the round trip."""
    return ((values.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)
