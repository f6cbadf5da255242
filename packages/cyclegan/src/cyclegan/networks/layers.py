"""Layers that the networks share."""

from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from cyclegan.networks.config import Initialization, Norm
from cyclegan.networks.instance_norm import InstanceNorm


def norm_layer(kind: Norm, channels: int) -> nn.Module:
    if kind == "instance":
        return InstanceNorm(channels)
    return nn.BatchNorm2d(channels) if kind == "batch" else nn.Identity()


def has_bias(norm: Norm) -> bool:
    """The original's rule for convolutions that precede a norm. With `none` they have no bias either."""
    return norm == "instance"


class ResizeConv(nn.Conv2d):
    """Doubles the size by repeating pixels, then convolves. This avoids checkerboard patterns."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, padding_mode="replicate", bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(F.interpolate(input, scale_factor=2.0, mode="nearest"))


def initialize(network: nn.Module, kind: Initialization, gain: float) -> None:
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.normal_(module.weight, 1.0, gain)
        if not isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            continue
        if isinstance(module, ZeroConv):
            nn.init.zeros_(module.weight)
        elif kind == "normal":
            nn.init.normal_(module.weight, 0.0, gain)
        elif kind == "xavier":
            nn.init.xavier_normal_(module.weight, gain)
        elif kind == "kaiming":
            nn.init.kaiming_normal_(module.weight)
        else:
            nn.init.orthogonal_(module.weight, gain)
        if module.bias is not None:
            nn.init.zeros_(module.bias)


class ZeroConv(nn.Conv2d):
    """A convolution that `initialize` sets to zero, so that its branch starts by changing nothing."""


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The parameters, without the biases that an instance norm cancels.

    Their true gradient is zero, so Adam would only turn rounding noise into steps of full size.
    """
    sequences = (module for module in network.modules() if isinstance(module, nn.Sequential))
    biases = {first.bias for layers in sequences for first, then in pairwise(layers) if isinstance(then, InstanceNorm)}
    return [parameter for parameter in network.parameters() if parameter not in biases]


def call_frozen(network: nn.Module, *inputs: Any) -> Any:
    """The network's output, with gradients to the inputs but not to its weights."""
    return functional_call(network, {key: value.detach() for key, value in network.named_parameters()}, inputs)
