"""Running a network over a picture that is too large to take at once."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def round_up(side: int, multiple: int) -> int:
    return math.ceil(side / multiple) * multiple


def tile_starts(length: int, tile: int, overlap: int, align: int = 1) -> list[int]:
    """Where tiles begin along one side, so that they cover it and overlap by at least `overlap`.

    Starts are multiples of `align`, as `length`, `tile` and `overlap` must be.
    """
    if length <= tile:
        return [0]
    gaps = math.ceil((length - tile) / (tile - overlap))
    return [align * round(index * (length - tile) / gaps / align) for index in range(gaps + 1)]


def run_tiled(
    network: Callable[[Tensor], Tensor], picture: Tensor, tile: int, overlap: int, align: int = 1, reduction: int = 1
) -> Tensor:
    """`network` over (1, C, H, W) in square tiles, cross-faded where they overlap.

    `align` is the network's stride: all tiles then see the same pixel grid. Its output, and so the result, is
    smaller than its input by `reduction`, which must divide `align`.
    """
    height, width = picture.shape[-2:]
    total: Tensor | None = None
    weights = picture.new_zeros(height // reduction, width // reduction, dtype=torch.float32)
    for top in tile_starts(height, tile, overlap, align):
        for left in tile_starts(width, tile, overlap, align):
            result = network(picture[..., top : top + tile, left : left + tile]).float()
            down, across = (_fade(length, overlap // reduction, result) for length in result.shape[-2:])
            weight = down[:, None] * across
            if total is None:
                total = result.new_zeros(*result.shape[:-2], *weights.shape)
            row, column = top // reduction, left // reduction
            window = (..., slice(row, row + len(down)), slice(column, column + len(across)))
            total[window] += result * weight
            weights[window] += weight
    assert total is not None
    return total.div_(weights)


def _fade(length: int, overlap: int, like: Tensor) -> Tensor:
    """Near 0 at a tile's edges, where the network saw padding, and 1 from `overlap` pixels in."""
    from_start = torch.arange(1, length + 1, device=like.device, dtype=like.dtype)
    return (torch.minimum(from_start, from_start.flip(0)) / max(overlap, 1)).clamp(max=1).square()
