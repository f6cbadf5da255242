"""An encoder, its feature maps merged from coarse to fine, and three heads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from east.config import VGG, NetworkConfig
from east.methods.encoders import TimmEncoder, VggEncoder, scaled

_WIDTHS = (32, 64, 128)  # of the merged maps at strides 4, 8 and 16
# These two speed up short runs. The original's own network uses neither.
_OFFSET_GAIN = 16.0  # offsets are tens of pixels, and weights take long to grow that far
_INSIDE_BIAS = -2.0  # most cells are not text


class EndsNetwork(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.encoder = VggEncoder(config) if config.encoder == VGG else TimmEncoder(config)
        *skips, source = self.encoder.channels
        self.merges = nn.ModuleList()
        for skip, width in reversed(list(zip(skips, scaled(_WIDTHS, config.width), strict=False))):
            self.merges.append(nn.Sequential(*_unit(source + skip, width, 1), *_unit(width, width, 3)))
            source = width
        self.neck = nn.Sequential(*_unit(source, source, 3))
        self.inside = nn.Conv2d(source, 1, 1)
        self.ends = nn.Conv2d(source, 2, 1)
        self.offsets = nn.Conv2d(source, 4, 1)
        self.offset_gain = 1.0
        if (config.encoder, config.width) != (VGG, 1):
            self.offset_gain = _OFFSET_GAIN
            self.inside.bias = nn.Parameter(torch.full((1,), _INSIDE_BIAS))

    def forward(self, images: Tensor) -> Tensor:
        *skips, x = self.encoder(images)
        for merge, skip in zip(self.merges, reversed(skips), strict=True):
            x = merge(torch.cat([F.interpolate(x, scale_factor=2.0, mode="nearest"), skip], dim=1))
        x = self.neck(x)
        return torch.cat([self.inside(x), self.ends(x), self.offset_gain * self.offsets(x)], dim=1)

    def stem(self) -> list[nn.Parameter]:
        """The weights of the first two convolutions."""
        convolutions = [module for module in self.encoder.modules() if isinstance(module, nn.Conv2d)]
        return [parameter for convolution in convolutions[:2] for parameter in convolution.parameters()]


def _unit(source: int, width: int, kernel: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(source), nn.Conv2d(source, width, kernel, padding=kernel // 2), nn.ReLU(inplace=True)]
