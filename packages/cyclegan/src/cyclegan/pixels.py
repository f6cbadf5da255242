"""A domain's channels, the networks' range of [-1, 1], and the sizes that they take."""

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from accelvision_common.inference.tiling import round_up

MIN_SIDE = 16  # below it, reflect padding and instance norm run out of pixels
_PATCHES_A_SIDE = 4


def in_channels(image: Image.Image, channels: int) -> Image.Image:
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert(mode)


def to_signed(pixels: Tensor) -> Tensor:
    """8-bit values to [-1, 1]. Floats are taken to be there already."""
    return pixels if pixels.is_floating_point() else pixels / 127.5 - 1


def to_bytes(values: Tensor) -> Tensor:
    """The inverse of `to_signed`. It rounds, so every level survives the round trip."""
    return (
        ((values.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8) if values.is_floating_point() else values
    )


def padded(x: Tensor, multiple: int) -> Tensor:
    """Mirrored out to the right and below, as often as it takes to reach a size that the generator takes."""
    height, width = (round_up(max(side, MIN_SIDE), multiple) for side in x.shape[-2:])
    if min(x.shape[-2:]) == 1:  # a single line has no mirror image
        x = x.expand(-1, -1, max(x.shape[-2], 2), max(x.shape[-1], 2))
    while x.shape[-2:] != (height, width):
        below, right = (
            min(wanted - side, side - 1) for wanted, side in zip((height, width), x.shape[-2:], strict=True)
        )
        x = F.pad(x, (0, right, 0, below), mode="reflect")
    return x


def patches(x: Tensor, tile: int, multiple: int) -> Tensor:
    """A batch of about one tile's area, taken from all over the picture (1, C, H, W) at its own scale."""
    side = round_up(tile // _PATCHES_A_SIDE, multiple)
    for axis in (-2, -1):
        length = x.shape[axis]
        if length > side:
            centres = [(2 * index + 1) * length // (2 * _PATCHES_A_SIDE) for index in range(_PATCHES_A_SIDE)]
            x = torch.cat([x.narrow(axis, min(max(c - side // 2, 0), length - side), side) for c in centres])
    return x
