"""Drop-in layers that use a faster CPU implementation for the input shapes that benefit from it."""

import copy
from functools import cache, reduce
from typing import Any, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.devices.capabilities import capabilities_of
from accelvision_common.devices.selection import device_name
from accelvision_common.nn.cpu import winograd

Network = TypeVar("Network", bound=nn.Module)

_MIN_TILES = 9  # below this, transforming the filters costs more than the products save
_MIN_TRAINING_TILES = 32  # the same when the filters' gradient is needed too
_MIN_MULTIPLICATIONS = 2**24  # below this, rearranging a linear layer's weights costs more than it saves


def to_device(network: Network, device: torch.device, fast: bool = True) -> Network:
    """Move a network to `device` and, with `fast`, switch it to the fastest layers. Its state dict is unchanged.

    The fast layers have no second derivative. For a network that is returned to users, see `fast_twin`.
    """
    _move(network, device, fast)
    if fast and capabilities_of(device).is_host:
        for module in network.modules():
            module.__class__ = _fast_class(module)
    return network


def fast_twin(network: Network, device: torch.device, fast: bool = True) -> Network:
    """Move a network to `device`, and return a copy with the fastest layers. The network keeps its plain layers.

    The two share their weights, buffers and hooks, so a change to those affects both.
    """
    _move(network, device, fast)
    return _twin(network) if fast and capabilities_of(device).is_host else network


def _move(network: nn.Module, device: torch.device, fast: bool) -> None:
    network.to(device)
    if fast and capabilities_of(device).channels_last:
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)


def _twin(module: Network) -> Network:
    twin = copy.copy(module)
    twin._modules = {name: None if child is None else _twin(child) for name, child in module._modules.items()}
    twin.__class__ = _fast_class(module)
    return twin


def _fast_class(module: nn.Module) -> type[Any]:
    if type(module) is nn.Conv2d and _suits_winograd(module):
        return WinogradConv2d
    if type(module) is nn.Conv2d and _has_few_outputs(module):
        return FewOutputsConv2d
    if type(module) is nn.MaxPool2d and _keeps_size(module):
        return SeparableMaxPool2d
    if type(module) is nn.MaxPool2d and _halves_size(module):
        return LeanMaxPool2d
    if type(module) is nn.Linear and _matmul_is_slow():
        return PointwiseLinear
    return type(module)


def _suits_winograd(layer: nn.Conv2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
    return (
        shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and layer.padding_mode in ("zeros", "reflect")
        and not any(channels % winograd.CHANNEL_MULTIPLE for channels in layer.weight.shape[:2])
    )


class WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if _is_eager_float32(input, self.weight, self.bias) and input.ndim == 4 and min(input.shape[2:]) > 1:
            minimum = _MIN_TRAINING_TILES if _needs_gradient(self.weight) else _MIN_TILES
            if winograd.tile_count(input) >= minimum and winograd.is_available():
                return winograd.conv3x3(input, self.weight, self.bias, self.padding_mode == "reflect")
        return super().forward(input)


def _has_few_outputs(layer: nn.Conv2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
    return shape == ((7, 7), (1, 1), (3, 3), (1, 1), 1) and layer.out_channels <= 4 and layer.in_channels >= 32


class FewOutputsConv2d(nn.Conv2d):
    """Computes each kernel row as separate output channels, since oneDNN vectorises over those and three are few."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_eager_float32(input, self.weight, self.bias) or input.ndim != 4:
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
    """Pools vertically and then horizontally. It is used only when no gradient is needed."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_eager_float32(input) or input.ndim != 4 or _needs_gradient(input):
            return cast(Tensor, super().forward(input))
        radius = cast(int, self.padding)
        pixels = F.pad(input, 4 * [radius], value=-torch.inf).permute(0, 2, 3, 1)
        return pixels.unfold(1, 2 * radius + 1, 1).amax(-1).unfold(2, 2 * radius + 1, 1).amax(-1).permute(0, 3, 1, 2)


def _halves_size(layer: nn.MaxPool2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode, layer.return_indices)
    return shape == (2, 2, 0, 1, False, False)


class LeanMaxPool2d(nn.MaxPool2d):
    """Saves only the indices of the maxima for the backward pass, where torch also saves the whole input."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_eager_float32(input) or input.ndim != 4 or not _needs_gradient(input):
            return cast(Tensor, super().forward(input))
        return cast(Tensor, _LeanPooling.apply(input))


class _LeanPooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y, indices = F.max_pool2d_with_indices(x, (2, 2))
        ctx.save_for_backward(indices.int())
        ctx.size = x.shape[-2:]
        return y

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        # Not `max_unpool2d`, which torch's deterministic mode refuses.
        indices, values = (maps.flatten(2).transpose(1, 2) for maps in (ctx.saved_tensors[0], grad_output))
        grad_input = values.new_zeros(len(values), ctx.size.numel(), values.shape[2]).scatter_(
            1, indices.long(), values
        )
        return cast(Tensor, grad_input.unflatten(1, ctx.size).permute(0, 3, 1, 2))


@cache
def _matmul_is_slow() -> bool:
    """torch's matmul uses MKL, which does not use AVX-512 on AMD processors. Its convolutions use oneDNN."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and "AMD" in device_name(torch.device("cpu"))


class PointwiseLinear(nn.Linear):
    """Runs as a 1 x 1 convolution, with the rows of the batch as the pixels of one image."""

    def forward(self, input: Tensor) -> Tensor:
        is_batch = _is_eager_float32(input, self.weight, self.bias) and input.ndim == 2
        if not is_batch or len(input) * self.weight.numel() < _MIN_MULTIPLICATIONS:
            return super().forward(input)
        pixels = input.reshape(1, len(input), 1, -1).permute(0, 3, 1, 2)
        return F.conv2d(pixels, self.weight[..., None, None], self.bias).permute(0, 2, 3, 1).view(len(input), -1)


def _needs_gradient(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def _is_eager_float32(x: Tensor, *others: Tensor | None) -> bool:
    """Whether these are float32 CPU tensors in eager mode. Compilers and exporters need the standard layers."""
    if torch.compiler.is_compiling() or torch._C._is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    tensors = (tensor for tensor in (x, *others) if tensor is not None)
    return type(x) is Tensor and all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)
