"""Fuses the network's raw outputs (3, h, w) at several scales, weighting each by how well it suits the text."""

import math
from collections.abc import Sequence

import numpy as np

from accelvision_common.inference import Array
from east.geometry.maps import logit, sigmoid
from east.geometry.resize import Size
from east.methods.kernel.targets import CELL, HEIGHT, KERNEL, UNIT_HEIGHT

_WEIGHT_SIGMA = 0.45  # octaves: of the Gaussian that weights a level by its distance from the best height
_BEST_HEIGHT = 1.25  # relative to the training height: the network is a little better at larger text
_TEXT_THRESHOLD = 0.6  # the score of the cells from which the text's height is measured
_MIN_CELLS = 8
_HEIGHT_RANGE = (-5.0, 7.0)  # octaves; the height is not trained outside text, and can be anything there
_STRIP_CELLS = 2**15  # fused at once, so that the intermediate arrays stay in the CPU's cache


def median_text_height(output: Array) -> float | None:
    """The median height in input pixels, with each text weighted by its length. None if there is no text."""
    heights = np.sort(output[HEIGHT][output[KERNEL] > logit(_TEXT_THRESHOLD)].clip(*_HEIGHT_RANGE))
    if len(heights) < _MIN_CELLS:
        return None
    lengths = np.exp2(-heights).cumsum(dtype=np.float64)  # a kernel's area is its length times its height
    return float(UNIT_HEIGHT * 2 ** heights[np.searchsorted(lengths, lengths[-1] / 2)])


def fuse(outputs: Sequence[Array], sizes: Sequence[Size], text_height: float) -> tuple[Array, Array]:
    """Kernel scores and text heights (h, w), in the cells and pixels of the first level, which is the finest.

    The levels first vote on the text's height in each cell. The score is then averaged over the levels in which that
    height is near `text_height`, which suppresses what only one level takes for text.
    """
    columns, rows = (math.ceil(side / CELL) for side in sizes[0])
    octaves = np.array([math.log2(max(sizes[0]) / max(size)) for size in sizes], np.float32)[:, None, None]
    best = octaves + math.log2(_BEST_HEIGHT * text_height / UNIT_HEIGHT)

    def level_weights(height: Array) -> Array:
        # Text that is too small or too large for every level goes to the nearest one.
        distance = height.clip(best.min(), best.max()) - best
        return np.asarray(np.exp(np.square(distance) * (-0.5 / _WEIGHT_SIGMA**2)))

    # Each level is enlarged to the full width here, and to the full height strip by strip.
    levels = []
    for output, (width, height) in zip(outputs, sizes, strict=True):
        unpadded = output[:, : height // CELL + 2, : width // CELL + 2]
        maps = np.stack([unpadded[KERNEL], unpadded[HEIGHT].clip(*_HEIGHT_RANGE)])
        levels.append((_enlarge(maps, np.arange(columns), sizes[0][0] / width, axis=2), sizes[0][1] / height))
    fused = np.empty((2, rows, columns), np.float32)
    for strip in np.array_split(np.arange(rows), min(math.ceil(rows * columns / _STRIP_CELLS), rows)):
        logits, heights = np.stack([_enlarge(maps, strip, factor, axis=1) for maps, factor in levels], axis=1)
        scores, heights = sigmoid(logits), heights + octaves
        votes = scores * level_weights(heights) + 1e-9
        voted = (votes * heights).sum(axis=0) / votes.sum(axis=0)
        weights = level_weights(voted)
        fused[0, strip] = (weights * scores).sum(axis=0) / weights.sum(axis=0)
        fused[1, strip] = UNIT_HEIGHT * np.exp(voted * math.log(2))
    return fused[0], fused[1]


def _enlarge(maps: Array, cells: Array, factor: float, axis: int) -> Array:
    """These rows or columns of `maps` (2, h, w), once it is enlarged linearly by `factor` along `axis`."""
    if factor == 1:
        return maps.take(cells, axis)
    places = ((cells + 0.5) / factor - 0.5).clip(0, maps.shape[axis] - 1)
    before, after = (maps.take(index.astype(np.intp), axis) for index in (np.floor(places), np.ceil(places)))
    weight = (places % 1).astype(np.float32)
    return np.asarray(before + (after - before) * (weight[:, None] if axis == 1 else weight))
