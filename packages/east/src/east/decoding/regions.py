"""Connected regions of text cells, and the votes for their corners."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from east.config import DecodeConfig
from east.geometry import Floats, Indices, cell_centres
from east.labels import END, INSIDE, OFFSETS, SIDE


@dataclass(frozen=True)
class Regions:
    """The m text cells of a map, in row-major order, each with its region."""

    count: int
    owner: Indices
    """(m,): the region, from 0 to below `count`."""
    centres: Floats
    """(m, 2)."""
    scores: Floats
    """(m,): the probability of text."""
    votes: Floats
    """(m, 2): the weight of the cell's vote for the head and for the tail. At most one is above 0."""
    corners: Floats
    """(m, 2, 2): the two corners that it votes for."""

    @classmethod
    def find(cls, output: NDArray[np.float32], config: DecodeConfig) -> Self:
        """The 8-connected regions in a raw output (7, h, w), numbered by their first cells."""
        active = output[INSIDE] >= special.logit(config.pixel_threshold)
        numbers, count = ndimage.label(active, np.ones((3, 3), bool))
        cells = output[:, active].astype(np.float64)
        inside, side, end = special.expit(cells[[INSIDE, SIDE, END]])
        chosen = np.stack([end < config.end_threshold, end >= 1 - config.end_threshold], axis=1)
        votes = chosen * np.where(side >= config.side_threshold, side, 0)[:, None]
        centres = cell_centres(*np.nonzero(active))
        corners = centres[:, None] + cells[OFFSETS].T.reshape(-1, 2, 2)
        return cls(int(count), numbers[active].astype(np.intp) - 1, centres, inside, votes, corners)

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.owner, minlength=self.count)

    def total(self, values: Floats) -> Floats:
        """(m, ...) summed over each region, to (count, ...)."""
        columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
        sums = [np.bincount(self.owner, column, self.count) for column in columns]
        return np.stack(sums, axis=1).astype(np.float64).reshape(self.count, *values.shape[1:])

    def mean(self, values: Floats, weights: NDArray[Any]) -> Floats:
        """The weighted mean over each region; 0 where the weights are."""
        weights = weights.reshape(-1, *[1] * (values.ndim - 1))
        return self.total(values * weights) / np.maximum(self.total(weights), 1e-12)

    def voted_quads(self) -> tuple[Floats, Floats]:
        """Quads (count, 4, 2), anticlockwise with the head first, and the weights (count, 2) of head and tail.

        An end without votes has its corners at (0, 0).
        """
        ends = [self.mean(self.corners, weights) for weights in self.votes.T]
        return np.concatenate(ends, axis=1), self.total(self.votes)
