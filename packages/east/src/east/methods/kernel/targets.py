"""The kernel head's targets, drawn from polygons."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.drawing import OPACITY, tint
from east.geometry.polygons import cell_window, length_and_thickness, signed_distance
from east.geometry.quads import Bools, Floats

CELL = 2
"""Input pixels along each side of an output cell."""

# Channels of a target, and of the network's output.
KERNEL = 0
"""The fraction of the cell that lies in a kernel."""
TEXT = 1
"""The same for the whole polygon. It only helps training."""
HEIGHT = 2
"""In text, log2 of its height over `UNIT_HEIGHT`."""
CHANNELS = 3

UNIT_HEIGHT = 20.0  # input pixels

_MIN_KERNEL_HEIGHT = 1.5 * CELL
_SURROUNDINGS = 0.4  # text heights around a polygon that share its weight, so that gaps between texts are learnt
_TEXT_WEIGHT = 3.0  # of a cell in or around typical text, where the background's is 1
_TYPICAL_AREA = 4 * UNIT_HEIGHT**2
_WEIGHT_RANGE = (0.2, 2.5)
_MIN_LEGIBLE_HEIGHT = 8.0  # pixels; lower text gets a smaller weight


def margin(height: Floats | float, shrink: float) -> Floats:
    """The distance from the outline of text of this height to its kernel, in input pixels."""
    return np.asarray(np.clip((height - _MIN_KERNEL_HEIGHT) / 2, 0, shrink * height), np.float64)


def kernel_targets(
    polygons: Sequence[Floats], ignored: Bools, height: int, width: int, shrink: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The target (3, H/2, W/2) of an input of this size, and each cell's weight, which is 0 where it is masked."""
    shape = height // CELL, width // CELL
    target, weight = np.zeros((CHANNELS, *shape), np.float32), np.ones(shape, np.float32)
    masked, deepest = np.zeros(shape, bool), np.full(shape, -_SURROUNDINGS, np.float32)
    xs, ys = ((np.arange(count) + 0.5) * CELL for count in shape[::-1])
    for polygon, is_ignored in zip(polygons, ignored, strict=True):
        text_length, text_height = length_and_thickness(polygon)
        rows, columns = window = cell_window(polygon, CELL, _SURROUNDINGS * text_height)
        if not (len(xs[columns]) and len(ys[rows])):
            continue
        depth = signed_distance(polygon, xs[columns], ys[rows])
        if is_ignored or not text_height:
            masked[window] |= depth > -CELL / 2
            continue
        # Where polygons overlap, a cell belongs to the one that it is deepest in.
        own = depth / text_height > deepest[window]
        depth = depth[own]
        deepest[window][own] = depth / text_height
        target[KERNEL][window][own] = (0.5 + (depth - margin(text_height, shrink)) / CELL).clip(0, 1)
        target[TEXT][window][own] = (0.5 + depth / CELL).clip(0, 1)
        target[HEIGHT][window][own] = math.log2(text_height / UNIT_HEIGHT)
        weight[window][own] = _weight(text_length, text_height)
    weight[masked & (target[TEXT] == 0)] = 0
    return target, weight


def _weight(text_length: float, text_height: float) -> float:
    """A short word counts as much in the score as a long line, so its few cells count more in the loss."""
    by_area = np.clip(math.sqrt(_TYPICAL_AREA / (text_length * text_height)), *_WEIGHT_RANGE)
    return float(_TEXT_WEIGHT * by_area * min(text_height / _MIN_LEGIBLE_HEIGHT, 1) ** 2)


def draw_kernels(image: Image.Image, maps: NDArray[np.float32], masked: Bools | None = None) -> Image.Image:
    """A network's input, tinted red by the kernels of a target or of predicted probabilities (C, h, w)."""
    scores = maps[KERNEL]
    cells = np.dstack([np.broadcast_to((255, 0, 0), (*scores.shape, 3)), OPACITY * scores])
    return tint(image, cells.astype(np.uint8), masked, CELL)
