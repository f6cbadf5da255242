"""Layers that choose, by shape, a faster way to their result on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.fast import winograd

# Below these, the transforms cost more than the products save.
_LEAST_CHANNELS, _LEAST_TILES, _LEAST_TILE_CHANNELS = 128, 64, 32768


def speed_up(network: nn.Module) -> None:
    """Change the classes of the layers that can gain, in place. Their weights and names stay as they are."""
    for module in network.modules():
        if type(module) is nn.Conv2d and _suits_winograd(module):
            module.__class__ = WinogradConv2d


def _suits_winograd(layer: nn.Conv2d) -> bool:
    plain = (layer.kernel_size, layer.stride, layer.dilation, layer.groups) == ((3, 3), (1, 1), (1, 1), 1)
    return plain and layer.padding in ((0, 0), (1, 1)) and min(layer.weight.shape[:2]) >= _LEAST_CHANNELS


class WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        padding = int(self.padding[0])
        if not (_is_plain_cpu(input) and self._gains(winograd.tile_count(input, padding))):
            return super().forward(input)
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, [padding] * 4, self.padding_mode), 0
        return winograd.conv3x3(input, self.weight, self.bias, padding)

    def _gains(self, tiles: int) -> bool:
        return tiles >= _LEAST_TILES and tiles * min(self.in_channels, self.out_channels) >= _LEAST_TILE_CHANNELS


def _is_plain_cpu(x: Tensor) -> bool:
    """Compilers and exporters have convolutions of their own, and lower precisions cannot bear the transforms."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return x.is_cpu and x.ndim == 4 and x.dtype == torch.float32 and not (traced or torch.is_autocast_enabled("cpu"))
