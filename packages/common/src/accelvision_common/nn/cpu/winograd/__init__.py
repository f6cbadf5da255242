"""3 x 3 convolution on a CPU by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), as a torch operator.

A 6 x 6 tile of the input gives a 4 x 4 tile of the output with 36 multiplications for each pair of channels, where the
direct form takes 144. This module checks the arguments and allocates the memory, and `kernel.py` computes.
"""

from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from accelvision_common.nn.cpu.winograd import loader
from accelvision_common.nn.cpu.winograd.layout import (
    ARGUMENTS,
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    CHANNEL_MULTIPLE,
    FILTER_DEPTH,
)

__all__ = ["CHANNEL_MULTIPLE", "conv3x3", "is_available", "tile_count"]

_FEW_TILES = 128  # up to this many, reading transformed filters from memory would take longer than using them


def is_available() -> bool:
    return loader.is_supported()


def tile_count(x: Tensor) -> int:
    return len(x) * ceil(x.shape[2] / 4) * ceil(x.shape[3] / 4)


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None, reflect: bool) -> Tensor:
    """`F.conv2d` at stride 1 and padding 1, for float32 on the CPU. It has a first derivative, and no second."""
    if x.ndim != 4 or not x.numel() or (reflect and min(x.shape[2:]) < 2):
        raise ValueError(f"Expected a non-empty batch of images (2 x 2 or more to reflect), not {tuple(x.shape)}.")
    if weight.shape[1:] != (x.shape[1], 3, 3) or any(not n or n % CHANNEL_MULTIPLE for n in weight.shape[:2]):
        raise ValueError(f"Weights {tuple(weight.shape)} do not suit an input {tuple(x.shape)}.")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"Weights {tuple(weight.shape)} do not suit a bias {tuple(bias.shape)}.")
    result: Tensor = _Convolution.apply(_dense(x), _dense(weight), None if bias is None else _dense(bias), reflect)
    return result


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, reflect: bool) -> Tensor:
        # Their transforms are 2.25 and 4 times as large, so the backward pass computes those again.
        ctx.save_for_backward(x, weight)
        ctx.reflect = reflect
        shape = (len(x), len(weight), *x.shape[2:])
        y = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
        _run(reflect, x, weight, bias=bias, y=y)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None, None]:
        x, weight, grad_y = map(_dense, (*ctx.saved_tensors, grad_y))  # a hook may have repacked the saved tensors
        grad_x = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        grad_weight = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        if grad_x is not None or grad_weight is not None:
            _run(ctx.reflect, x, weight, grad_y=grad_y, grad_x=grad_x, grad_weight=grad_weight)
        return grad_x, grad_weight, grad_y.sum(dim=(0, 2, 3)) if ctx.needs_input_grad[2] else None, None


def _dense(tensor: Tensor) -> Tensor:
    """Return the tensor as the kernel reads it: channels-last, and at the address of a whole float."""
    if not tensor.is_cpu or tensor.dtype != torch.float32:
        raise TypeError(f"The Winograd kernel takes float32 on the CPU, not {tensor.dtype} on {tensor.device}.")
    tensor = tensor.resolve_neg()  # a negated view holds the values with the other sign
    tensor = tensor.contiguous(memory_format=torch.channels_last if tensor.ndim == 4 else torch.contiguous_format)
    return tensor.clone() if tensor.data_ptr() % 4 else tensor


def _run(
    reflect: bool,
    x: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    y: Tensor | None = None,
    grad_y: Tensor | None = None,
    grad_x: Tensor | None = None,
    grad_weight: Tensor | None = None,
) -> None:
    """Fill whichever of `y`, `grad_x` (which must hold zeros) and `grad_weight` are given."""
    (batch, in_channels, height, width), out_channels = x.shape, weight.shape[0]
    strips, tiles_across, threads = batch * ceil(height / 4), ceil(width / 4), torch.get_num_threads()
    # A round has enough tiles to repay reading the filters, and few enough to stay in the cache.
    rounds = ceil(strips * tiles_across / max(_FEW_TILES, (in_channels + out_channels) // 2))
    strips_per_round = ceil(strips / rounds)
    stores_filters = strips * tiles_across > _FEW_TILES
    buffers = []  # keeps the planes alive until the kernel returns

    def allocate_planes(rows: int, columns: int) -> tuple[int, int, int]:
        # Products write whole blocks of rows. The 80 keeps the planes from competing for one set of the cache.
        stride = (rows + BLOCK_ROWS) * columns + 80
        buffers.append(torch.UntypedStorage(4 * 36 * stride))  # deterministic mode would fill a tensor
        return _address(buffers[-1]), columns, stride

    grad_filters = (0, 0, 0) if grad_weight is None else allocate_planes(out_channels, in_channels)
    if grad_weight is not None and stores_filters and rounds == 1:
        filters = grad_filters  # the filters have been used before their gradient is written
    else:
        filter_rows = in_channels * out_channels // BLOCK_COLUMNS if stores_filters else threads * FILTER_DEPTH
        filters = allocate_planes(filter_rows, BLOCK_COLUMNS)
    inputs = allocate_planes(strips_per_round * tiles_across, in_channels)
    outputs = allocate_planes(strips_per_round * tiles_across, out_channels)
    row_size = in_channels + out_channels
    zeros = x.new_zeros((1 + threads) * row_size)
    arguments = (
        *(height, width, in_channels, out_channels, reflect, strips, strips_per_round),
        *map(_address, (x, weight, zeros if bias is None else bias, y, grad_y, grad_x, grad_weight)),
        *(_address(zeros), _address(zeros) + row_size, stores_filters, inputs, outputs, filters, grad_filters),
    )
    loader.run_kernel(np.array(arguments, ARGUMENTS), threads)


def _address(memory: Tensor | torch.UntypedStorage | None) -> int:
    return 0 if memory is None else memory.data_ptr() // 4
