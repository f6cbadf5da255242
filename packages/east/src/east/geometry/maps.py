"""A head's score maps, and operations on them. These use NumPy, since SciPy is slow to import."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.config import DecodeConfig
from east.geometry.detections import Detections
from east.geometry.quads import Bools, Indices
from east.geometry.resize import Size

_MAX_LOGIT = 80  # keeps the exponential finite in float32


class Maps(ABC):
    """What a head predicts for one image, before any threshold is applied."""

    size: Size
    """The size of the image."""
    resized: Size
    """The size of the image that the maps cover."""

    @abstractmethod
    def detections_for_each(self, configs: Sequence[DecodeConfig]) -> list[Detections]: ...

    @abstractmethod
    def draw(self, resized: Image.Image) -> Image.Image:
        """The resized image, tinted by the scores."""

    def detections(self, config: DecodeConfig) -> Detections:
        return self.detections_for_each([config])[0]


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-_MAX_LOGIT))))


def logit(probability: float) -> np.float64:
    with np.errstate(divide="ignore"):
        return np.float64(np.log(np.divide(probability, 1 - probability)))


def connected_components(mask: Bools, diagonal: bool) -> tuple[Indices, int]:
    """The component of each true cell of `mask` (h, w), in row-major order, and the number of components.

    Components are numbered from 0 by their first cells. With `diagonal`, cells that touch at a corner are connected.
    """
    # The graph's nodes are horizontal runs of cells, and its edges join runs that touch in neighbouring rows.
    flat, stride = np.pad(mask, ((0, 0), (1, 1))).ravel(), mask.shape[1] + 2
    starts, stops = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2).T
    first = np.searchsorted(stops, starts - stride - diagonal, side="right")
    counts = np.searchsorted(starts, stops - stride + diagonal) - first
    runs = np.arange(len(starts))
    below = runs.repeat(counts)
    above = np.arange(len(below)) + (first + counts - counts.cumsum()).repeat(counts)

    roots = runs.copy()
    while (apart := roots[above] != roots[below]).any():
        above, below = roots[above[apart]], roots[below[apart]]
        np.minimum.at(roots, np.maximum(above, below), np.minimum(above, below))
        while ((parents := roots[roots]) != roots).any():
            roots = parents
    is_root = roots == runs
    return (is_root.cumsum() - 1)[roots].repeat(stops - starts), int(is_root.sum())
