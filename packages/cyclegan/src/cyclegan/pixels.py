"""A domain's channels, and the networks' range of [-1, 1]."""

import torch
from PIL import Image
from torch import Tensor


def in_channels(image: Image.Image, channels: int) -> Image.Image:
    return image.convert("L" if channels == 1 else "RGB")


def to_signed(pixels: Tensor) -> Tensor:
    """8-bit values to [-1, 1]. Floats are taken to be there already."""
    return pixels if pixels.is_floating_point() else pixels / 127.5 - 1


def to_bytes(values: Tensor) -> Tensor:
    """The inverse of `to_signed`. It rounds, so every level survives the round trip."""
    return ((values.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)
