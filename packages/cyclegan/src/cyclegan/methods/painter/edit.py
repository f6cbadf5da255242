"""What the painter predicts, and how that is applied to an image of any size."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cyclegan.pixels import as_channels

_GATE_MARGIN = 0.1  # by which the sigmoid is stretched at each end, so that a gate can shut or open wholly
_LEAK = 0.1  # of paint that is out of range, in training
_MAX_STEEPNESS = 4.0
_FAINT = 0.25  # a local contrast below which shading is more likely than an edge


class Edit(NamedTuple):
    """Maps (N, 1, H, W), or with a channel for each of the output's."""

    gate: Tensor
    """The logit of how much of the paint covers the image."""
    keep: Tensor
    """How much of the image's own colour is in the paint."""
    shade: Tensor
    """The same of its brightness, for each channel."""
    layer: Tensor
    """The rest of the paint: new colour and texture."""

    @property
    def cover(self) -> Tensor:
        """From 0 to 1."""
        return (self.gate.sigmoid() * (1 + 2 * _GATE_MARGIN) - _GATE_MARGIN).clamp(0, 1)

    def apply(self, image: Tensor, training: bool = False) -> Tensor:
        """In training, paint that is out of range keeps some of the gradient that brings it back."""
        unchanged = as_channels(image, self.layer.shape[1])
        paint = self.layer + self.keep * unchanged + self.shade * image.mean(dim=1, keepdim=True)
        bounded = paint.clamp(-1, 1)
        return torch.lerp(unchanged, torch.lerp(bounded, paint, _LEAK) if training else bounded, self.cover)

    def packed(self) -> Tensor:
        """All maps as one tensor to resize, with the least and the greatest of the layer around each pixel."""
        return torch.cat([*self, _around(self.layer, torch.minimum), _around(self.layer, torch.maximum)], dim=1)


def _around(maps: Tensor, extreme: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Over 3 x 3 pixels. With so few channels, `max_pool2d` takes ten times as long."""
    x = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    x = extreme(extreme(x[:, :, :-2], x[:, :, 1:-1]), x[:, :, 2:])
    return extreme(extreme(x[..., :-2], x[..., 1:-1]), x[..., 2:])


def unpacked(maps: Tensor, enlargement: Tensor) -> Edit:
    """The edit that `packed` gave, after resizing. The edges in its layer get back the steepness that they lost."""
    channels = (maps.shape[1] - 2) // 4
    gate, keep, shade, layer, low, high = maps.split([1, 1, *4 * [channels]], dim=1)
    middle, reach = (high + low) / 2, ((high - low) / 2).clamp(min=1e-3)
    steepness = ((enlargement - 1).clamp(0.0, _MAX_STEEPNESS) * (reach / _FAINT).clamp(max=1)).clamp(min=1e-2)
    position = (layer - middle) / reach
    return Edit(gate, keep, shade, middle + reach * (steepness * position).tanh() / steepness.tanh())
