"""A domain's channels, the networks' range of [-1, 1], and the sizes that they take."""

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from accelvision_common.inference.tiling import round_up, strips
from accelvision_common.media.arrays import to_image, to_tensor
from cyclegan.config import Half

OTHER = {"A": "B", "B": "A"}
MIN_SIDE = 16  # below it, reflect padding and instance norm run out of pixels
_PATCHES_A_SIDE = 4


def in_channels(image: Image.Image, channels: int) -> Image.Image:
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert(mode)


def half_of(image: Image.Image, half: Half | None) -> Image.Image:
    """One image of a pair side by side, or without `half` all of it."""
    if half is None:
        return image
    width = max(image.width // 2, 1)
    left = 0 if half == "left" else image.width - width
    return image.crop((left, 0, left + width, image.height))


def luma(images: Tensor) -> Tensor:
    """(..., C, H, W) to (..., 1, H, W): by Rec. 601 of RGB, and else the mean of the bands."""
    if images.shape[-3] != 3:
        return images.mean(dim=-3, keepdim=True)
    red, green, blue = images.split(1, dim=-3)
    grey: Tensor = 0.299 * red + 0.587 * green + 0.114 * blue
    return grey


def as_channels(images: Tensor, channels: int) -> Tensor:
    """What "unchanged" means for (..., C, H, W) in a domain of so many channels: itself, or else its luma."""
    if images.shape[-3] == channels:
        return images
    return luma(images).expand(*images.shape[:-3], channels, -1, -1)


def as_rgb(images: Tensor) -> Tensor:
    """(N, C, H, W) for a network that knows three channels: each is the mean of a third of the bands."""
    if images.shape[1] == 3:
        return images
    count = images.shape[1]
    thirds = [images[:, third * count // 3 : -(-(third + 1) * count // 3)] for third in range(3)]
    return torch.stack([bands.mean(dim=1) for bands in thirds], dim=1)


def blend(source: Image.Image, translated: Image.Image, strength: float) -> Image.Image:
    """From the source at a `strength` of 0 to its translation at 1, in the translation's channels."""
    before, after = to_tensor(source), to_tensor(translated)
    for rows in strips(after.shape[1], after[:, 0].numel() + before[:, 0].numel()):
        unchanged = as_channels(before[:, rows].float(), len(after))
        after[:, rows] = torch.lerp(unchanged, after[:, rows].float(), strength).round()
    return to_image(after)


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
    """A batch of about one tile's area, taken from all over the image (1, C, H, W) at its own scale."""
    side = round_up(tile // _PATCHES_A_SIDE, multiple)
    for axis in (-2, -1):
        length = x.shape[axis]
        if length > side:
            centres = [(2 * index + 1) * length // (2 * _PATCHES_A_SIDE) for index in range(_PATCHES_A_SIDE)]
            x = torch.cat([x.narrow(axis, min(max(c - side // 2, 0), length - side), side) for c in centres])
    return x
