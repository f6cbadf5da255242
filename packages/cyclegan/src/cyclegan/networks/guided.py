"""A generator that edits its input instead of drawing an image anew."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.inference.tiling import resize_strip
from cyclegan.config import GeneratorConfig
from cyclegan.networks.layers import ZeroConv, at_least_float32, norm_layer
from cyclegan.pixels import to_bytes, to_signed

_GATE_START = 2.0  # a logit: 88% open
_SHARPNESS = 3.0  # lets flat colours and hard edges form within a short run


class GuidedGenerator(nn.Module):
    """A small U-Net predicts, for each pixel, an affine change of colour, a new colour, and a gate between them.

    It starts near the identity, so no time goes into learning to copy a scene. Where the gate closes, the input
    is painted over, so structure can come and go as well.

    With a `working_size`, the U-Net in eval mode sees the image at that size, as it did in training. Its
    edit is then enlarged and applied to the full image, which stays sharp at any size.
    """

    def __init__(self, config: GeneratorConfig, in_channels: int, out_channels: int, working_size: int | None) -> None:
        super().__init__()
        self.out_channels, self.working_size = out_channels, working_size
        width = config.width

        def layer(before: int, after: int, halve: bool = False) -> nn.Sequential:
            convolution = nn.Conv2d(before, after, 4, 2, 1) if halve else nn.Conv2d(before, after, 3, 1, 1)
            return nn.Sequential(convolution, norm_layer(config.norm, after), nn.LeakyReLU(0.2))

        # No norm in the first layer: its skip is how absolute colour reaches the heads.
        stem = nn.Sequential(nn.Conv2d(in_channels, width, 4, 2, 1), nn.LeakyReLU(0.2))
        self.down = nn.ModuleList([stem, *(layer(w, 2 * w, halve=True) for w in (width, 2 * width))])
        self.blocks = nn.ModuleList(
            nn.Sequential(layer(4 * width, 4 * width), ZeroConv(4 * width, 4 * width, 3, 1, 1))
            for _ in range(config.blocks)
        )
        self.narrow = nn.ModuleList(layer(2 * w, w) for w in (2 * width, width))
        self.merge = nn.ModuleList(layer(w, w) for w in (2 * width, width))
        self.colour = ZeroConv(width, out_channels * (in_channels + 1), 1)
        narrow = max(width // 2, 1)  # these three run at full resolution
        self.paint_context = nn.Conv2d(width, narrow, 1)
        self.paint_pixels = nn.Conv2d(in_channels, narrow, 3, 1, 1)
        self.paint = nn.Sequential(nn.LeakyReLU(0.2), ZeroConv(narrow, out_channels + 1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        if self.working_size is None or self.training:
            colour, logits = self._edit(image)
            return self._applied(image, _resized(colour, image), logits)
        colour, logits = self._edit(self._shrunk(image))
        return self._applied(image, _resized(colour, image), _resized(logits, image))

    def edit_in_strips(self, image: Tensor, pixels: int) -> Tensor:
        """`forward` with a `working_size`, from uint8 (1, C, H, W) to the same, so many `pixels` at a time."""
        # Shrinking is linear, so a channel can take it before it is brought to [-1, 1], which spares two copies.
        maps = self._edit(
            torch.cat([self._shrunk(channel.float()) for channel in image.split(1, dim=1)], 1) / 127.5 - 1
        )
        height, width = size = image.shape[2:]
        edited, step = image.new_empty(1, self.out_channels, *size), max(pixels // width, 1)
        for rows in (slice(top, min(top + step, height)) for top in range(0, height, step)):
            colour, logits = (resize_strip(one, size, rows) for one in maps)
            edited[:, :, rows] = to_bytes(self._applied(to_signed(image[:, :, rows]), colour, logits))
        return edited

    def _shrunk(self, image: Tensor) -> Tensor:
        seen: Tensor = F.interpolate(image, self.working_size, mode="bilinear", antialias=True)
        return seen

    def _edit(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """The affine change of colour, at half of the size; and the logits of the gate and of the new colour."""
        features = self._features(seen)  # (N, width, h / 2, w / 2)
        logits = _SHARPNESS * self.paint(_resized(self.paint_context(features), seen) + self.paint_pixels(seen))
        return self.colour(features), logits

    def _applied(self, image: Tensor, colour: Tensor, logits: Tensor) -> Tensor:
        *gains, offset = at_least_float32(colour).split(self.out_channels, dim=1)
        unchanged = image if image.shape[1] in (1, self.out_channels) else image.mean(dim=1, keepdim=True)
        recoloured: Tensor = unchanged + offset
        for gain, channel in zip(gains, image.split(1, dim=1), strict=True):
            recoloured = torch.addcmul(recoloured, gain, channel)
        logits = at_least_float32(logits)
        edited = torch.lerp(logits[:, 1:].tanh(), recoloured, (logits[:, :1] + _GATE_START).sigmoid())
        # In training a clamp would stop the gradient that brings a stray pixel back into range.
        return edited if self.training else edited.clamp(-1, 1)

    def _features(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        for block in self.blocks:
            x = x + block(x)
        for narrow, merge, skip in zip(self.narrow, self.merge, reversed(skips[:-1]), strict=True):
            x = merge(_resized(narrow(x), skip) + skip)
        return x


def _resized(x: Tensor, like: Tensor) -> Tensor:
    resized: Tensor = F.interpolate(x, like.shape[-2:], mode="bilinear")
    return resized
