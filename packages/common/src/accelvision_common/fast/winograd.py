"""3x3 convolution by Winograd's F(4x4, 3x3), in matrix products (Lavin and Gray, 2016).

A 6x6 tile of the input gives a 4x4 tile of the output with 36 multiplications for each pair of channels, where
the direct form takes 144. On a CPU, whose wide convolutions already run near its peak, only that saves time.

Shapes: N pictures, C channels in, K channels out, T tiles in all.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

# With infinity. Of like size with their reciprocals, these lose fewer digits than 0, ±1, ±2.
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)


def _evaluation(terms: int) -> Any:
    """(6, terms): from a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _on_both_axes(matrix: Any) -> Tensor:
    return torch.from_numpy(np.kron(matrix, matrix)).float()


_INPUT = _on_both_axes(np.linalg.inv(_evaluation(6)).T)  # (36, 36)
_FILTER = _on_both_axes(_evaluation(3))  # (36, 9)
_OUTPUT = _on_both_axes(_evaluation(4).T)  # (16, 36)


def tile_count(x: Tensor, padding: int) -> int:
    rows, columns = _grid(x, padding)
    return len(x) * rows * columns


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    """`F.conv2d` at stride 1, for float32 on the CPU. It has a first derivative, and no second."""
    result: Tensor = _Convolution.apply(x, weight, bias, padding)
    return result


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
        # The transforms are 2.25 and 4 times the size of these, so they are made again rather than kept.
        ctx.save_for_backward(x, weight)
        ctx.padding = padding
        products = torch.bmm(_input_tiles(x, padding), _filters(weight).mT)  # (36, T, K)
        (rows, columns), channels = _grid(x, padding), len(weight)
        tiles = (_OUTPUT @ products.flatten(1)).view(4, 4, len(x), rows, columns, channels)
        pixels = tiles.permute(2, 3, 0, 4, 1, 5).reshape(len(x), 4 * rows, 4 * columns, channels)
        height, width = (side + 2 * padding - 2 for side in x.shape[2:])
        result = _laid_out_like(x, pixels[:, :height, :width])
        return result if bias is None else result.add_(bias[:, None, None])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None, None]:
        (x, weight), padding = ctx.saved_tensors, ctx.padding
        rows, columns = _grid(x, padding)
        tiles = _tiles(gradient, 0, rows, columns, side=4)
        products = (_OUTPUT.T @ tiles).view(36, -1, len(weight))  # (36, T, K)
        of_x = of_weight = of_bias = None
        if ctx.needs_input_grad[0]:
            tiles = _INPUT.T @ torch.bmm(products, _filters(weight)).flatten(1)
            pixels = _overlap_add(tiles.view(6, 6, len(x), rows, columns, -1))
            of_x = _laid_out_like(x, pixels[:, padding : padding + x.shape[2], padding : padding + x.shape[3]])
        if ctx.needs_input_grad[1]:
            filters = torch.bmm(products.mT, _input_tiles(x, padding))  # (36, K, C)
            of_weight = (_FILTER.T @ filters.flatten(1)).view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
        if ctx.needs_input_grad[2]:
            of_bias = gradient.sum(dim=(0, 2, 3))
        return of_x, of_weight, of_bias, None


def _grid(x: Tensor, padding: int) -> tuple[int, int]:
    """Rows and columns of tiles."""
    return (x.shape[2] + 2 * padding + 1) // 4, (x.shape[3] + 2 * padding + 1) // 4


def _filters(weight: Tensor) -> Tensor:
    """(36, K, C)."""
    return (_FILTER @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, *weight.shape[:2])


def _input_tiles(x: Tensor, padding: int) -> Tensor:
    """(36, T, C)."""
    return (_INPUT @ _tiles(x, padding, *_grid(x, padding), side=6)).view(36, -1, x.shape[1])


def _tiles(x: Tensor, padding: int, rows: int, columns: int, side: int) -> Tensor:
    """(side², T * channels): square tiles of a map, one every four pixels."""
    below, right = 4 * (rows - 1) + side - padding - x.shape[2], 4 * (columns - 1) + side - padding - x.shape[3]
    pixels = x.contiguous(memory_format=torch.channels_last).permute(0, 2, 3, 1)
    if padding or below or right:
        pixels = F.pad(pixels, (0, 0, padding, right, padding, below))
    return pixels.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3).reshape(side * side, -1)


def _overlap_add(tiles: Tensor) -> Tensor:
    """(6, 6, N, rows, columns, C) to a map (N, H, W, C). Each tile reaches two pixels into the next."""
    count, rows, columns, channels = tiles.shape[2:]
    tiles = tiles.permute(2, 3, 0, 4, 1, 5)
    blocks = tiles.new_zeros(count, rows + 1, 4, columns + 1, 4, channels)
    blocks[:, :-1, :, :-1] = tiles[:, :, :4, :, :4]
    blocks[:, 1:, :2, :-1].add_(tiles[:, :, 4:, :, :4])
    blocks[:, :-1, :, 1:, :2].add_(tiles[:, :, :4, :, 4:])
    blocks[:, 1:, :2, 1:, :2].add_(tiles[:, :, 4:, :, 4:])
    return blocks.view(count, 4 * rows + 4, 4 * columns + 4, channels)


def _laid_out_like(x: Tensor, pixels: Tensor) -> Tensor:
    """A map (N, H, W, channels) as a new NCHW tensor. A view could not be changed in place by the next layer."""
    layout = torch.contiguous_format if x.is_contiguous() else torch.channels_last
    return pixels.permute(0, 3, 1, 2).clone(memory_format=layout)
