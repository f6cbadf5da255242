"""The network's targets, drawn from quads.

The cells of a shrunk quad, its core, mark text. Only those near one end of it predict that end's two corners,
so that a line can be longer than the network's receptive field.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.config import LabelConfig
from east.drawing import OPACITY, tint
from east.geometry.polygons import cell_window
from east.geometry.quads import (
    Bools,
    Floats,
    Indices,
    contains,
    length,
    long_edge,
    reorder,
    shrink,
    signed_area,
    start_at,
)

CELL = 4
"""Input pixels along each side of an output cell."""

# Channels of a target, and of the network's output.
INSIDE = 0
"""1 in a core."""
SIDE = 1
"""1 at either end of a core."""
END = 2
"""In those ends: 0 at the head (the left, or the top of upright columns) and 1 at the tail."""
OFFSETS = slice(3, 7)
"""In those ends: (x, y) from the cell's centre to each of that end's two corners, in input pixels."""
CHANNELS = 7

_TYPICAL_AREA = 1600  # square pixels of a quad whose cells have weight 1 under `favour_small`
_WEIGHT_RANGE = (0.4, 3.0)
_CORE_COLOUR, _HEAD_COLOUR, _TAIL_COLOUR = (255, 0, 0), (255, 220, 0), (0, 220, 0)


def cell_centres(rows: Indices, columns: Indices) -> Floats:
    """(..., 2) in pixels of the network's input."""
    return np.asarray((np.stack([columns, rows], axis=-1) + 0.5) * CELL, np.float64)


def ends_targets(
    quads: Floats, ignored: Bools, height: int, width: int, config: LabelConfig
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The target (7, H/4, W/4) of an input of this size, and each cell's weight, which is 0 where it is masked."""
    target = np.zeros((CHANNELS, height // CELL, width // CELL), np.float32)
    weight = np.ones(target.shape[1:], np.float32)
    centres = cell_centres(*np.indices(weight.shape))
    in_view = ((quads.max(axis=1) >= 0) & (quads.min(axis=1) <= (width, height))).all(axis=1)

    masked = np.zeros(weight.shape, bool)
    for quad in quads[in_view & ignored]:
        window = cell_window(quad, CELL)
        masked[window] |= contains(quad[None], centres[window])[0]

    for shapes in _shapes(reorder(quads[in_view & ~ignored]), config):
        quad, window = shapes[0], cell_window(shapes[0], CELL)
        points, labels = centres[window], target[:, window[0], window[1]]
        whole, core, head, tail = contains(shapes, points)
        ends = quad.reshape(2, 2, 2)  # head and tail, two corners, x and y
        if config.favour_small:
            head_is_nearer = length(points - ends[0].mean(axis=0)) <= length(points - ends[1].mean(axis=0))
            head, tail = head & (~tail | head_is_nearer), tail & ~(head & head_is_nearer)
            area = max(abs(signed_area(quad[None])[0]), 1)
            weight[window][whole] = np.clip(np.sqrt(_TYPICAL_AREA / area), *_WEIGHT_RANGE)
            masked[window] |= whole & ~core.any()
        if not config.as_original:
            labels[:, core] = 0
        labels[INSIDE, core] = 1
        for end, cells in enumerate((core & head & ~tail, core & tail & ~head)):
            labels[SIDE, cells], labels[END, cells] = 1, end
            labels[OFFSETS, cells] = (ends[end] - points[cells][:, None]).reshape(-1, 4).T
    weight[masked & (target[INSIDE] == 0)] = 0
    return target, weight


def _shapes(quads: Floats, config: LabelConfig) -> Floats:
    """(n, 4, 4, 2): each quad with its head's corners first, its core, and the regions of its head and its tail."""
    core = shrink(quads, config.shrink, config.as_original)[1]
    middle = shrink(quads, config.end_length, config.as_original)[0]
    first = np.where(long_edge(quads) == 1, 0, 3)
    quads, middle = start_at(quads, first), start_at(middle, first)
    head = np.stack([quads[:, 0], middle[:, 0], middle[:, 1], quads[:, 1]], axis=1)
    tail = np.stack([quads[:, 2], middle[:, 2], middle[:, 3], quads[:, 3]], axis=1)
    return np.stack([quads, core, head, tail], axis=1)


def draw_maps(image: Image.Image, scores: NDArray[np.float32], masked: Bools | None = None) -> Image.Image:
    """A network's input, tinted by a target or by the predicted probabilities (7, h, w)."""
    inside, side, end = (scores[channel, ..., None] for channel in (INSIDE, SIDE, END))
    colour = (1 - side) * _CORE_COLOUR + side * ((1 - end) * _HEAD_COLOUR + end * _TAIL_COLOUR)
    return tint(image, np.concatenate([colour, OPACITY * inside], axis=-1).astype(np.uint8), masked, CELL)
