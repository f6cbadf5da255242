"""Layers that the networks share."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from cyclegan.config import Initialization, Norm

LEAK = 0.2
_EPSILON = 1e-5
_MIN_PIXELS = 256  # that repay a call for each image


class InstanceNorm(nn.Module):
    """Normalises each channel of each image, with no learnt scale or shift."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.held: tuple[Tensor, Tensor] | None = None
        """Variance and mean to use instead of the input's own; see `statistics_of`."""

    def forward(self, x: Tensor) -> Tensor:
        if self.held is not None:
            variance, mean = self.held
            return (x - mean) * (variance + _EPSILON).rsqrt()
        # Both are the same function as F.instance_norm, but faster, and they keep channels-last.
        is_eager_training = x.is_cpu and x.requires_grad and not torch.compiler.is_compiling()
        if is_eager_training and x.shape[2] * x.shape[3] >= _MIN_PIXELS:
            # There, group_norm's backward pass is vectorised within a group, which is one channel.
            return torch.cat([F.batch_norm(one, None, None, training=True, eps=_EPSILON) for one in x.split(1)])
        return F.group_norm(x, self.channels, eps=_EPSILON)


@contextmanager
def statistics_of(network: nn.Module, patches: Tensor) -> Iterator[None]:
    """Normalise every input by the statistics that the batch `patches` has as a whole.

    Tiles that are each normalised alone differ in tone, and a flat one has its noise blown up.
    """

    def hold(norm: InstanceNorm, inputs: tuple[Tensor]) -> None:
        if norm.held is None:
            norm.held = torch.var_mean(inputs[0], dim=(0, 2, 3), correction=0, keepdim=True)

    norms = [module for module in network.modules() if isinstance(module, InstanceNorm)]
    hooks = [norm.register_forward_pre_hook(hold) for norm in norms]
    try:
        if norms:
            network(patches)
        yield
    finally:
        for norm, hook in zip(norms, hooks, strict=True):
            hook.remove()
            norm.held = None


def norm_layer(kind: Norm, channels: int) -> nn.Module:
    if kind == "instance":
        return InstanceNorm(channels)
    return nn.BatchNorm2d(channels) if kind == "batch" else nn.Identity()


def has_bias(norm: Norm) -> bool:
    """The original's rule for convolutions that precede a norm. It leaves `none` without biases too."""
    return norm == "instance"


class ResizeConv(nn.Conv2d):
    """Doubles the size by repeating pixels, then convolves. Unlike a transposed convolution, it is even."""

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


def convolution(in_channels: int, out_channels: int, kernel: int, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    """One that keeps the scale of what a leaky ReLU gave it, times `gain`."""
    layer = nn.Conv2d(in_channels, out_channels, kernel, stride, padding=(kernel - stride) // 2)
    nn.init.normal_(
        layer.weight, std=gain * nn.init.calculate_gain("leaky_relu", LEAK) / layer.weight[0].numel() ** 0.5
    )
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The parameters, less the biases that an instance norm cancels.

    Their true gradient is zero, so Adam would only turn rounding noise into steps of full size.
    """
    sequences = (module for module in network.modules() if isinstance(module, nn.Sequential))
    inert = {first.bias for layers in sequences for first, then in pairwise(layers) if isinstance(then, InstanceNorm)}
    return [parameter for parameter in network.parameters() if parameter not in inert]


def call_frozen(network: nn.Module, *inputs: Any) -> Any:
    """Its output, with a gradient to the inputs and none to its weights."""
    return functional_call(network, {key: value.detach() for key, value in network.named_parameters()}, inputs)


def at_least_float32(x: Tensor) -> Tensor:
    """Undo autocast's lower precision."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
