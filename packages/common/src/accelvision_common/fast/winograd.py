"""winograd.c as an operator of torch."""

import ctypes
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from accelvision_common.fast.compiler import load_library

CHANNEL_MULTIPLE = 64


def is_available() -> bool:
    return load_library("winograd") is not None


def tile_count(x: Tensor) -> int:
    return len(x) * ((x.shape[2] + 3) // 4) * ((x.shape[3] + 3) // 4)


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None, reflect: bool) -> Tensor:
    """`F.conv2d` at stride 1 and padding 1, for float32 on the CPU. It has a first derivative, and no second."""
    # The kernel trusts its arguments.
    if weight.shape[1:] != (x.shape[1], 3, 3) or any(channels % CHANNEL_MULTIPLE for channels in weight.shape[:2]):
        raise ValueError(f"Weights {tuple(weight.shape)} do not suit an input {tuple(x.shape)}.")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"Weights {tuple(weight.shape)} do not suit a bias {tuple(bias.shape)}.")
    bias = None if bias is None else bias.contiguous()
    result: Tensor = _Convolution.apply(_channels_last(x), _channels_last(weight), bias, reflect)
    return result


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, reflect: bool) -> Tensor:
        # The transforms are 2.25 and 4 times the size of these, so they are made again rather than kept.
        ctx.save_for_backward(x, weight)
        ctx.reflect = reflect
        shape = (len(x), len(weight), *x.shape[2:])
        y = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
        _call("forward", reflect, x, weight, bias, y)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None, None]:
        (x, weight), grad_output = ctx.saved_tensors, _channels_last(grad_output)
        grad_input = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        grad_weight = torch.empty_like(weight, memory_format=torch.channels_last) if ctx.needs_input_grad[1] else None
        _call("backward", ctx.reflect, x, weight, grad_output, grad_input, grad_weight)
        return grad_input, grad_weight, grad_output.sum(dim=(0, 2, 3)) if ctx.needs_input_grad[2] else None, None


def _call(function: str, reflect: bool, x: Tensor, weight: Tensor, *others: Tensor | None) -> None:
    if not all(tensor is None or (tensor.is_cpu and tensor.dtype == torch.float32) for tensor in (x, weight, *others)):
        raise TypeError("The Winograd kernel takes float32 on the CPU.")
    batch, channels, height, width = x.shape
    layer = (batch, height, width, channels, len(weight), reflect, torch.get_num_threads())
    pointers = (ctypes.c_void_p(None if tensor is None else tensor.data_ptr()) for tensor in (x, weight, *others))
    if not getattr(load_library("winograd"), function)((ctypes.c_long * len(layer))(*layer), *pointers):
        raise MemoryError


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
