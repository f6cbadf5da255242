"""Running a network over a picture that is too large to take at once."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def tile_starts(length: int, tile: int, overlap: int, align: int = 1) -> list[int]:
    """Where tiles begin along one side, so that they cover it and overlap by at least `overlap`.

    Starts are multiples of `align`, as `length`, `tile` and `overlap` must be.
    """
    if length <= tile:
        return [0]
    gaps = math.ceil((length - tile) / (tile - overlap))
    return [align * round(index * (length - tile) / gaps / align) for index in range(gaps + 1)]


def run_tiled(network: Callable[[Tensor], Tensor], picture: Tensor, tile: int, overlap: int, align: int = 1) -> Tensor:
    """`network` over (1, C, H, W) in square tiles, cross-faded where they overlap.

    The network must keep its input's size. `align` is its stride: all tiles then see the same pixel grid.
    """
    height, width = picture.shape[-2:]
    total: Tensor | None = None
    weights = picture.new_zeros(height, width, dtype=torch.float32)
    for top in tile_starts(height, tile, overlap, align):
        for left in tile_starts(width, tile, overlap, align):
            window = (..., slice(top, top + tile), slice(left, left + tile))
            result = network(picture[window]).float()
            weight = _fade(result.shape[-2], overlap, result)[:, None] * _fade(result.shape[-1], overlap, result)
            if total is None:
                total = result.new_zeros(*result.shape[:-2], height, width)
            total[window] += result * weight
            weights[window] += weight
    assert total is not None
    return total.div_(weights)


def _fade(length: int, overlap: int, like: Tensor) -> Tensor:
    """Near 0 at a tile's edges, where the network saw padding, and 1 from `overlap` pixels in."""
    from_start = torch.arange(1, length + 1, device=like.device, dtype=like.dtype)
    return (torch.minimum(from_start, from_start.flip(0)) / max(overlap, 1)).clamp(max=1).square()
