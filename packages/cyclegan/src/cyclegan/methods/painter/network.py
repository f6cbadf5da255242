"""A generator that paints over its input, where a frozen pretrained encoder shows it the things to change."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cyclegan.config import GeneratorConfig
from cyclegan.methods.painter.edit import Edit, unpacked
from cyclegan.methods.painter.encoder import STRIDE, Encoder
from cyclegan.methods.painter.texture import Waves
from cyclegan.networks.layers import LEAK, at_least_float32, convolution
from cyclegan.pixels import to_bytes, to_signed

_MAX_ASPECT = 16  # a longer sliver is squashed
_DROPOUT = 0.2
# The head starts near zero, so these set where each of its maps starts, or how fast it moves.
_GATE_GAIN, _PHASE_GAIN, _WAVE_GAIN = 2.0, 6.0, 1.5
_FIRST_KEEP, _FIRST_TINT = 0.5, 0.15


class PaintDecoder(nn.Module):
    """From an image and the encoder's maps of it to an `Edit` of the same size.

    It upsamples only bilinearly, and normalises each pixel alone: it ties nothing to the pixel grid, nor to a
    crop's statistics.
    """

    def __init__(
        self, config: GeneratorConfig, maps: Sequence[int], in_channels: int, out_channels: int, size: int | None
    ) -> None:
        super().__init__()
        self.out_channels, self.working_size = out_channels, size
        widths = [max(config.width * thirds // 3, 1) for thirds in (6, 4, 3, 1)]  # at strides 16, 8, 4 and 2
        self.dropout = nn.Dropout2d(_DROPOUT if config.dropout else 0)
        self.deepest = convolution(maps[-1], widths[0], 1)
        self.laterals = nn.ModuleList(convolution(a, b, 1) for a, b in zip(maps[-2::-1], widths, strict=False))
        self.laterals.append(nn.Sequential(nn.PixelUnshuffle(2), convolution(4 * in_channels, widths[-1], 3)))
        self.narrow = nn.ModuleList(convolution(before, after, 1) for before, after in pairwise(widths))
        self.mix = nn.ModuleList(convolution(width, width, 3) for width in widths)
        self.blocks = nn.ModuleList(nn.Sequential(*(_Residual(w) for _ in range(config.blocks))) for w in widths)
        self.context = convolution(widths[0], widths[0], 1)
        self.waves = Waves(size or 0)
        self.wave_head = convolution(widths[2], self.waves.count, 1, gain=0.3)
        self.head = convolution(widths[3], 3 + 3 * out_channels, 1, gain=0.05)

    def forward(self, image: Tensor, maps: Sequence[Tensor]) -> Edit:
        at_stride_4, at_stride_2 = self._features([*(self.dropout(one) for one in reversed(maps)), image])
        weights = _doubled(at_least_float32(self.wave_head(at_stride_4)).softmax(dim=1))
        weights = weights * weights.square().sum(dim=1, keepdim=True).rsqrt()  # any mixture is equally strong
        fields = _doubled(at_least_float32(self.head(at_stride_2)).contiguous())
        gate, keep, phase, shade, colour, tint = fields.split([1, 1, 1, *3 * [self.out_channels]], dim=1)
        texture = (_WAVE_GAIN * self.waves(weights, _PHASE_GAIN * phase)).tanh()
        return Edit(_GATE_GAIN * gate, keep + _FIRST_KEEP, shade, colour + (tint + _FIRST_TINT) * texture)

    def _features(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """At strides 4 and 2, from the encoder's maps, deepest first, and the image."""
        x, features = self.deepest(inputs[0]), []
        for level, source in enumerate(inputs[1:]):
            if level:
                # Left free, the features grow with the phase, which gains from being steep, until training diverges.
                features.append(_pixel_norm(x))
                x = self.narrow[level - 1](features[-1])
            x = F.leaky_relu(0.5**0.5 * (_doubled(x) + self.laterals[level](source)), LEAK)
            mixed = self.mix[level](x)
            if not level:
                mixed = mixed + self.context(x.mean(dim=(2, 3), keepdim=True))
            x = self.blocks[level](F.leaky_relu(mixed, LEAK))
        return features[-1], x


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            convolution(width, width, 3), nn.LeakyReLU(LEAK), convolution(width, width, 3, gain=0.1)
        )

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.branch(x)
        return x + change


def _pixel_norm(x: Tensor) -> Tensor:
    return x * (at_least_float32(x).square().mean(dim=1, keepdim=True) + 1e-4).rsqrt().to(x.dtype)


def _doubled(x: Tensor) -> Tensor:
    doubled: Tensor = F.interpolate(x, scale_factor=2.0, mode="bilinear")
    return doubled


class Painter(nn.Module):
    """From image to translation, for prediction.

    The decoder sees the image at the size that it was trained at, so its texture grows with the image. The edit
    is then enlarged, sharpened and applied to the full image, whose own detail stays.
    """

    def __init__(self, encoder: Encoder, decoder: PaintDecoder) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, image: Tensor, working_size: int | None = None) -> Tensor:
        """A `working_size` other than the training's makes the texture finer or coarser."""
        if self.decoder.working_size is None:
            return self._edit(image).apply(image)
        size = image.shape[2:]
        maps = self._edit(self._shrunk(image, working_size)).packed()
        return unpacked(_resized(maps, size), _enlargement(maps, size)).apply(image)

    def edit_in_strips(self, image: Tensor, pixels: int, working_size: int | None = None) -> Tensor:
        """`forward` with a working size, from uint8 (1, C, H, W) to the same, in the memory of so many `pixels`."""
        # Shrinking is linear, so a channel can take it before it is brought to [-1, 1], which spares two copies.
        channels = [self._shrunk(channel.float(), working_size) for channel in image.split(1, dim=1)]
        seen = torch.cat(channels, dim=1) / 127.5 - 1
        maps, (height, width) = self._edit(seen).packed(), image.shape[2:]
        enlargement, coarse = _enlargement(maps, (height, width)), maps.shape[2]
        vertical = _resized(torch.eye(coarse, device=maps.device)[None, None], (height, coarse))  # as a matrix
        edited = image.new_empty(1, self.decoder.out_channels, height, width)
        step = max(pixels // (2 * width), 1)
        for rows in (slice(top, top + step) for top in range(0, height, step)):
            strip = at_least_float32(vertical[:, :, rows] @ maps)
            edit = unpacked(_resized(strip, (strip.shape[2], width)), enlargement)
            edited[:, :, rows] = to_bytes(edit.apply(to_signed(image[:, :, rows])))
        return edited

    def _edit(self, seen: Tensor) -> Edit:
        edit: Edit = self.decoder(seen, self.encoder(seen))
        return edit

    def _shrunk(self, image: Tensor, working_size: int | None) -> Tensor:
        """With the working size as its shorter side, and both sides rounded to the encoder's stride."""
        assert self.decoder.working_size is not None
        cells = max(round((working_size or self.decoder.working_size) / STRIDE), 1)
        shorter = torch.sym_min(*image.shape[2:])
        size: list[Any] = [
            STRIDE
            * torch.sym_max(torch.sym_min((2 * side * cells + shorter) // (2 * shorter), _MAX_ASPECT * cells), cells)
            for side in image.shape[2:]
        ]
        return _resized(image, size)


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    resized: Tensor = F.interpolate(x, tuple(size), mode="bicubic", antialias=True)
    return resized


def _enlargement(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Counted in tensors, so that it follows the image's size in an exported network."""
    return maps.new_ones(size[0]).sum() / maps.new_ones(maps.shape[2]).sum()
