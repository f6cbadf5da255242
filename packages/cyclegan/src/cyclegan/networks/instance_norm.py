"""Instance normalisation, and a way for all tiles of an image to share its statistics.

Tiles that are each normalised alone differ in tone, and the noise of a flat tile is amplified.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_EPSILON = 1e-5
_MIN_PIXELS = 256  # below this, a separate call for each image costs more than it saves


class InstanceNorm(nn.Module):
    """Normalises each channel of each image, with no learned scale or shift."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.statistics: Callable[[Tensor], Tensor] | None = None
        """If set, it gives the variances and means (2, C) to use for an input, in place of each image's own."""

    def forward(self, x: Tensor) -> Tensor:
        if self.statistics is not None:
            variance, mean = self.statistics(x)[..., None, None].to(x.dtype).unbind()
            return (x - mean) * (variance + _EPSILON).rsqrt()
        # Both branches compute F.instance_norm, but are faster and keep the channels-last layout.
        is_eager_training = x.is_cpu and x.requires_grad and not torch.compiler.is_compiling()
        if is_eager_training and x.shape[2] * x.shape[3] >= _MIN_PIXELS:
            # On a CPU, group_norm's backward pass is vectorised only within a group, which here is one channel.
            return torch.cat([F.batch_norm(one, None, None, training=True, eps=_EPSILON) for one in x.split(1)])
        return F.group_norm(x, self.channels, eps=_EPSILON)


def measure_statistics(network: nn.Module, patches: Tensor) -> Tensor:
    """The variances and means (2, channels of all norm layers) over the whole batch `patches`."""
    layers: list[Tensor] = []

    def measure(x: Tensor) -> Tensor:
        layers.append(torch.stack(torch.var_mean(x, dim=(0, 2, 3), correction=0)))
        return layers[-1]

    _run(network, patches, measure)
    return torch.cat(layers, dim=1)


def run_with_statistics(network: nn.Module, tile: Tensor, statistics: Tensor) -> Tensor:
    """The network's output, normalised with what `measure_statistics` gave."""
    end = 0

    def next_layer(x: Tensor) -> Tensor:
        nonlocal end
        end += x.shape[1]
        return statistics[:, end - x.shape[1] : end]

    return _run(network, tile, next_layer)


def statistics_shape(network: nn.Module) -> tuple[int, int]:
    return 2, sum(norm.channels for norm in _norms(network))


def _run(network: nn.Module, x: Tensor, statistics: Callable[[Tensor], Tensor]) -> Tensor:
    for norm in _norms(network):
        norm.statistics = statistics
    try:
        output: Tensor = network(x)
        return output
    finally:
        for norm in _norms(network):
            norm.statistics = None


def _norms(network: nn.Module) -> list[InstanceNorm]:
    return [module for module in network.modules() if isinstance(module, InstanceNorm)]
