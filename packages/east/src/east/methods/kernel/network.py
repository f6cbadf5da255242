"""An encoder, a thin feature pyramid, and the kernel head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from east.config import VGG, NetworkConfig
from east.methods.encoders import TimmEncoder, VggEncoder, scaled
from east.methods.kernel.targets import CELL, CHANNELS, HEIGHT

_WIDTHS = (32, 64, 128, 128)  # of the merged maps at strides 4, 8, 16 and 32
_SUBCELLS = 4 // CELL  # along each side of a cell of the finest merged map
_CONTEXT_DILATIONS = (2, 4)
_MASK_BIAS = -3.0  # most cells are not text


class KernelNetwork(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.encoder = VggEncoder(config) if config.encoder == VGG else TimmEncoder(config)
        widths = scaled(_WIDTHS[: config.levels], config.width)
        self.laterals = nn.ModuleList(map(_projection, self.encoder.channels, widths))
        # Whether a gap ends a line is decided by text that lies several heights away.
        self.context = nn.ModuleList(_unit(widths[-1], dilation) for dilation in _CONTEXT_DILATIONS)
        self.reductions = nn.ModuleList(map(_projection, widths[1:], widths[:-1]))
        self.merges = nn.ModuleList(map(_unit, widths[:-1]))
        self.head = nn.Conv2d(widths[0], CHANNELS * _SUBCELLS**2, 1)
        biases = torch.full((CHANNELS, _SUBCELLS**2), _MASK_BIAS)
        biases[HEIGHT] = 0
        self.head.bias = nn.Parameter(biases.flatten())
        with torch.no_grad():  # subcells start alike, or the first masks are chequered
            self.head.weight.copy_(self.head.weight[:CHANNELS].repeat_interleave(_SUBCELLS**2, dim=0))

    def forward(self, images: Tensor) -> Tensor:
        *skips, x = (lateral(maps) for lateral, maps in zip(self.laterals, self.encoder(images), strict=True))
        x = F.relu(x)
        for block in self.context:
            x = x + block(x)
        for level in reversed(range(len(skips))):
            coarse = F.interpolate(self.reductions[level](x), scale_factor=2.0, mode="bilinear")
            x = self.merges[level](F.relu(skips[level] + coarse))
        return F.pixel_shuffle(self.head(x), _SUBCELLS)

    def stem(self) -> list[nn.Parameter]:
        """The weights of the first convolution and its norm, whose backward pass is a fifth of a ResNet-18's step."""
        layers = [module for module in self.encoder.modules() if list(module.parameters(recurse=False))]
        return [parameter for layer in layers[:2] for parameter in layer.parameters(recurse=False)]


def _projection(source: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(source, width, 1, bias=False), nn.BatchNorm2d(width))


def _unit(width: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
