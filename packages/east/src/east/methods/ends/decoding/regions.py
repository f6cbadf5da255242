"""Connected regions of text cells, and the votes for their corners."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from east.config import DecodeConfig
from east.geometry.maps import connected_components, logit, sigmoid
from east.geometry.quads import Floats, Indices
from east.methods.ends.targets import END, INSIDE, OFFSETS, SIDE, cell_centres


class Votes(NamedTuple):
    """The k cells that vote for one end of their line, the head or the tail."""

    cells: Indices
    """(k,), ascending: indices into the cells of `Regions`."""
    weights: Floats
    """(k,), above 0."""
    corners: Floats
    """(k, 2, 2): the two corners that each votes for."""


@dataclass(frozen=True)
class Regions:
    """The text cells of one map, each with its region. The m cells of several decodings are concatenated.

    Tuning decodes under all thresholds at once, because NumPy's overhead per call exceeds the arithmetic on one map.
    """

    decoding: Indices
    """(count,): the decoding that each region is from."""
    owner: Indices
    """(m,): the region, from 0 to below `count`. The cells of one decoding are in row-major order."""
    centres: Floats
    """(m, 2)."""
    scores: Floats
    """(m,): the probability of text."""
    heads: Votes
    tails: Votes

    @classmethod
    def find(cls, output: NDArray[np.float32], *configs: DecodeConfig) -> Self:
        """The 8-connected regions in a raw output (7, h, w), numbered by decoding and then by their first cells."""
        # Per-cell values are computed once, for the cells that pass the lowest threshold.
        rows, columns = np.nonzero(output[INSIDE] >= logit(min(config.pixel_threshold for config in configs)))
        values = output[:, rows, columns].astype(np.float64)
        inside, side, end = sigmoid(values[[INSIDE, SIDE, END]])
        centres = cell_centres(rows, columns)
        corners = centres[:, None] + values[OFFSETS].T.reshape(-1, 2, 2)

        @cache
        def labelled(threshold: float) -> tuple[Indices, Indices, int]:
            mask = output[INSIDE] >= logit(threshold)
            return np.flatnonzero(mask[rows, columns]), *connected_components(mask, diagonal=True)

        actives, owners, counts = zip(*(labelled(config.pixel_threshold) for config in configs), strict=True)
        cells, lengths = np.concatenate(actives), [len(active) for active in actives]
        sides = side[cells]
        voters = np.flatnonzero((sides >= np.repeat([c.side_threshold for c in configs], lengths)) & (sides > 0))
        margins, ends = np.repeat([c.end_threshold for c in configs], lengths)[voters], end[cells[voters]]
        heads, tails = (
            Votes(chosen, sides[chosen], corners.take(cells[chosen], axis=0))
            for chosen in (voters[ends < margins], voters[ends >= 1 - margins])
        )
        owner = np.concatenate(owners) + np.repeat(np.cumsum(counts) - counts, lengths)
        decoding = np.repeat(np.arange(len(configs)), counts)
        return cls(decoding, owner, centres.take(cells, axis=0), inside[cells], heads, tails)

    @property
    def count(self) -> int:
        return len(self.decoding)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.owner, minlength=self.count)

    @cached_property
    def total_scores(self) -> Floats:
        return self._total(self.owner, self.scores)

    def means(self, *values: Floats) -> Floats:
        """(len(values), count): each of the values (m,) averaged over each region, weighted by the text scores."""
        totals = np.stack([self._total(self.owner, value * self.scores) for value in values])
        return totals / np.maximum(self.total_scores, 1e-12)

    def mean_vote(self, votes: Votes, values: Floats) -> Floats:
        """The voters' values (k, ...) averaged over each region, to (count, ...); 0 where it has no voter."""
        owner, columns = self.owner[votes.cells], values.reshape(len(values), math.prod(values.shape[1:])).T
        totals = np.stack([self._total(owner, column * votes.weights) for column in columns])
        return (totals / np.maximum(self._total(owner, votes.weights), 1e-12)).T.reshape(self.count, *values.shape[1:])

    def voted_quads(self) -> tuple[Floats, Floats]:
        """Quads (count, 4, 2), anticlockwise with the head first, and the weights (count, 2) of head and tail.

        An end without votes has its corners at (0, 0).
        """
        ends = self.heads, self.tails
        corners = [self.mean_vote(votes, votes.corners) for votes in ends]
        weights = [self._total(self.owner[votes.cells], votes.weights) for votes in ends]
        return np.concatenate(corners, axis=1), np.stack(weights, axis=1)

    def _total(self, owner: Indices, values: Floats) -> Floats:
        return np.asarray(np.bincount(owner, values, self.count), np.float64)
