"""Layers that choose, by shape, a faster way to their result on a CPU."""

from functools import cache, reduce
from typing import Any, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.devices.capabilities import capabilities
from accelvision_common.devices.selection import device_name
from accelvision_common.fast import winograd

Network = TypeVar("Network", bound=nn.Module)

_LEAST_TILES = 9  # below this, transforming the filters costs more than the products save
_LEAST_TILES_TO_LEARN = 32  # the same with their gradient, which goes through memory
_LEAST_PRODUCTS = 2**24  # below this, so does rearranging a linear layer's weights


def to_device(network: Network, device: torch.device, fast: bool = True) -> Network:
    """Move a network to its device and, with `fast`, put it in its fastest form there. Names and values stay."""
    network.to(device)
    if fast and capabilities(device).channels_last:
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
    if fast and capabilities(device).is_host:
        for module in network.modules():
            if type(module) is nn.Conv2d and _suits_winograd(module):
                module.__class__ = WinogradConv2d
            elif type(module) is nn.Conv2d and _has_few_outputs(module):
                module.__class__ = FewOutputsConv2d
            elif type(module) is nn.MaxPool2d and _keeps_size(module):
                module.__class__ = SeparableMaxPool2d
            elif type(module) is nn.MaxPool2d and _halves_size(module):
                module.__class__ = LeanMaxPool2d
            elif type(module) is nn.Linear and _products_are_slow():
                module.__class__ = PointwiseLinear
    return network


def _suits_winograd(layer: nn.Conv2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
    return (
        shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and layer.padding_mode in ("zeros", "reflect")
        and not any(channels % winograd.CHANNEL_MULTIPLE for channels in layer.weight.shape[:2])
    )


class WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if _is_plain(input, self.weight) and input.ndim == 4 and min(input.shape[2:]) > 1:
            least = _LEAST_TILES_TO_LEARN if _needs_gradient(self.weight) else _LEAST_TILES
            if winograd.tile_count(input) >= least and winograd.is_available():
                return winograd.conv3x3(input, self.weight, self.bias, self.padding_mode == "reflect")
        return super().forward(input)


def _has_few_outputs(layer: nn.Conv2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
    return shape == ((7, 7), (1, 1), (3, 3), (1, 1), 1) and layer.out_channels <= 4 and layer.in_channels >= 32


class FewOutputsConv2d(nn.Conv2d):
    """oneDNN's vectors run along the output channels, and three fill few lanes. So each row of taps gets its own."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_plain(input, self.weight) or input.ndim != 4:
            return super().forward(input)
        (outputs, inputs, side, _), height = self.weight.shape, input.shape[2]
        padded = F.pad(input, 4 * [side // 2], "constant" if self.padding_mode == "zeros" else self.padding_mode)
        rows = F.conv2d(padded, self.weight.permute(2, 0, 1, 3).reshape(-1, inputs, 1, side)).split(outputs, dim=1)
        result: Tensor = reduce(torch.add, (row.narrow(2, top, height) for top, row in enumerate(rows)))
        return result if self.bias is None else result + self.bias[:, None, None]


def _keeps_size(layer: nn.MaxPool2d) -> bool:
    shape = (layer.stride, layer.dilation, layer.return_indices)
    return shape == (1, 1, False) and isinstance(layer.padding, int) and layer.kernel_size == 2 * layer.padding + 1


class SeparableMaxPool2d(nn.MaxPool2d):
    """Down and then across, where no gradient needs to know which pixel won."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_plain(input) or input.ndim != 4 or _needs_gradient(input):
            return cast(Tensor, super().forward(input))
        reach = cast(int, self.padding)
        pixels = F.pad(input, 4 * [reach], value=-torch.inf).permute(0, 2, 3, 1)
        return pixels.unfold(1, 2 * reach + 1, 1).amax(-1).unfold(2, 2 * reach + 1, 1).amax(-1).permute(0, 3, 1, 2)


def _halves_size(layer: nn.MaxPool2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode, layer.return_indices)
    return shape == (2, 2, 0, 1, False, False)


class LeanMaxPool2d(nn.MaxPool2d):
    """Keeps only which pixels won. torch's own keeps its whole input for the backward pass, to know its shape."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_plain(input) or input.ndim != 4 or not _needs_gradient(input):
            return cast(Tensor, super().forward(input))
        return cast(Tensor, _LeanPooling.apply(input))


class _LeanPooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y, winners = F.max_pool2d_with_indices(x, (2, 2))
        ctx.save_for_backward(winners.int())
        ctx.size = x.shape[-2:]
        return y

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        # Not `max_unpool2d`, which torch's deterministic mode refuses.
        winners, values = (maps.flatten(2).transpose(1, 2) for maps in (ctx.saved_tensors[0], grad_output))
        grad_input = values.new_zeros(len(values), ctx.size.numel(), values.shape[2]).scatter_(
            1, winners.long(), values
        )
        return cast(Tensor, grad_input.unflatten(1, ctx.size).permute(0, 3, 1, 2))


@cache
def _products_are_slow() -> bool:
    """torch's are MKL's, which leaves AVX-512 unused on AMD's processors. Its convolutions are oneDNN's."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and "AMD" in device_name(torch.device("cpu"))


class PointwiseLinear(nn.Linear):
    """The rows of a batch, taken as the pixels of one picture."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_plain(input, self.weight) or input.ndim != 2 or len(input) * self.weight.numel() < _LEAST_PRODUCTS:
            return super().forward(input)
        pixels = input.reshape(1, len(input), 1, -1).permute(0, 3, 1, 2)
        return F.conv2d(pixels, self.weight[..., None, None], self.bias).permute(0, 2, 3, 1).view(len(input), -1)


def _needs_gradient(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def _is_plain(x: Tensor, *others: Tensor) -> bool:
    """Compilers and exporters have kernels of their own, and lower precisions cannot bear the transforms."""
    if torch.compiler.is_compiling() or torch._C._is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    return type(x) is Tensor and all(one.is_cpu and one.dtype == torch.float32 for one in (x, *others))
