"""Lines and reading order, for scripts that run from left to right and then down the page."""

import math
from collections.abc import Sequence
from statistics import median  # np.median imports numpy.ma, which slows start-up

import numpy as np

from east.geometry.columns import split_into_blocks
from east.geometry.polygons import sides
from east.geometry.quads import Floats, Indices, cross, length, rotation

_NEIGHBOURS = 8  # candidates for the next word
_SEARCHED = 256  # texts above and below a word, among which those neighbours are found
_SAME_ROW = 0.5  # the largest vertical offset between neighbours, relative to the smaller one's height
_MAX_TURN = math.radians(50)  # from one word of a line to the next
_MAX_OVERLAP = 1.0  # heights
_MAX_HEIGHT_RATIO = 2.5
_WORD_GAP = 2.0  # heights; words this close are linked even if their line is slanted or curved
_MIN_ASPECT = 2.0  # a shorter text has no reliable direction


def lines_and_order(ribbons: Sequence[Floats]) -> tuple[Indices, Indices]:
    """For each text, the number of its line and its own place in reading order, both from 0.

    A line is a whole row, so an item and its price share a line, but columns of prose are read one after the other.
    The page may be skewed, and words may follow a curve.
    """
    count = len(ribbons)
    if count < 2:
        return np.zeros(count, np.intp), np.zeros(count, np.intp)
    page = _Texts(ribbons)
    height = median(page.heights)
    spans = np.sort([page.starts[:, 0], page.ends[:, 0]], axis=0).T
    parts = split_into_blocks(spans / height, page.centres[:, 1] / height)
    if len(parts) == 1:
        rows = page.read()
    else:
        rows = [part[row].tolist() for part in parts for row in _Texts([ribbons[index] for index in part]).read()]
    numbers, order = np.empty(count, np.intp), np.empty(count, np.intp)
    order[np.concatenate(rows)] = np.arange(count)
    for number, row in enumerate(rows):
        numbers[row] = number
    return numbers, order


class _Texts:
    """The ends and directions of a page's texts, after undoing the page's skew."""

    def __init__(self, ribbons: Sequence[Floats]) -> None:
        tops, bottoms = zip(*map(sides, ribbons), strict=True)
        middles = np.array([((top + bottom) / 2)[[0, 1, -2, -1]] for top, bottom in zip(tops, bottoms, strict=True)])
        self.heights = np.array([length(b - t).mean() for t, b in zip(tops, bottoms, strict=True)]).clip(1e-6)
        spans = middles[:, 3] - middles[:, 0]
        is_long = length(spans) >= _MIN_ASPECT * self.heights
        middles = middles @ rotation(-_skew(spans[is_long]))
        self.starts, self.ends = middles[:, 0], middles[:, 3]
        self.centres = (self.starts + self.ends) / 2
        directions = np.where(is_long[:, None, None], middles[:, [1, 3]] - middles[:, [0, 2]], (1.0, 0.0))
        self.entering, self.leaving = (directions / length(directions).clip(1e-6)[..., None]).swapaxes(0, 1)

    def read(self) -> list[list[int]]:
        """The indices of the texts of each line."""
        following, phrases = self.links(), []
        for first in sorted(set(range(len(self.starts))) - set(following.values())):
            phrases.append(phrase := [first])
            while phrase[-1] in following:
                phrase.append(following[phrase[-1]])
        return self.rows(phrases)

    def links(self) -> dict[int, int]:
        """Link each word to the next one on its line, starting with the closest pairs."""
        count = len(self.starts)
        second = _nearest(self.starts, self.ends).ravel()
        first = np.repeat(np.arange(count), len(second) // count)
        direction = self.leaving[first] + self.entering[second]
        direction /= length(direction).clip(1e-6)[:, None]
        gap = self.starts[second] - self.ends[first]
        along, across = (gap * direction).sum(axis=1), np.abs(cross(direction, gap))
        lower, higher = np.sort([self.heights[first], self.heights[second]], axis=0)
        fits = (
            (self.centres[second, 0] > self.centres[first, 0])  # this also prevents cycles
            & (across < _SAME_ROW * lower)
            & (along > -_MAX_OVERLAP * lower)
            & (along < _WORD_GAP * higher)
            & (higher < _MAX_HEIGHT_RATIO * lower)
            & ((self.leaving[first] * self.entering[second]).sum(axis=1) > math.cos(_MAX_TURN))
        )
        following: dict[int, int] = {}
        taken = set()
        for pair in np.flatnonzero(fits)[length(gap[fits]).argsort(kind="stable")]:
            if first[pair] not in following and second[pair] not in taken:
                following[int(first[pair])] = int(second[pair])
                taken.add(second[pair])
        return following

    def rows(self, phrases: list[list[int]]) -> list[list[int]]:
        """Join phrases that stand side by side into rows, from the top of the page down."""
        level = np.array([self.centres[words, 1].mean() for words in phrases])
        height = np.array([median(self.heights[words]) for words in phrases])
        left = np.array([self.starts[words[0], 0] for words in phrases])
        right = np.array([self.ends[words[-1], 0] for words in phrases])
        rows: list[list[int]] = []
        for phrase in level.argsort(kind="stable").tolist():
            if rows:
                row = rows[-1]
                lower = np.minimum(height[row], height[phrase])
                overlap = np.minimum(right[row], right[phrase]) - np.maximum(left[row], left[phrase])
                is_level = level[phrase] - level[row] < _SAME_ROW * (height[row] + height[phrase]) / 2
                if is_level.any() and (overlap < _MAX_OVERLAP * lower).all():
                    row.append(phrase)
                    continue
            rows.append([phrase])
        return [[word for phrase in sorted(row, key=left.__getitem__) for word in phrases[phrase]] for row in rows]


def _nearest(points: Floats, queries: Floats) -> Indices:
    """(n, k): the indices of the points nearest to each query. The search is limited to points at similar heights."""
    count, by_y = min(_NEIGHBOURS, len(points)), points[:, 1].argsort()
    nearest = np.empty((len(queries), count), np.intp)
    for chunk in np.array_split(queries[:, 1].argsort(), math.ceil(len(queries) / _SEARCHED)):
        first, last = np.searchsorted(points[by_y, 1], queries[chunk[[0, -1]], 1])
        candidates = by_y[max(first - _SEARCHED, 0) : last + _SEARCHED]
        x, y = points[candidates].T[:, None] - queries[chunk].T[..., None]
        nearest[chunk] = candidates[(x * x + y * y).argpartition(count - 1, axis=1)[:, :count]]
    return np.sort(nearest, axis=1)


def _skew(spans: Floats) -> float:
    """The median direction of these vectors, weighted by length, in radians."""
    if not len(spans):
        return 0.0
    angles = np.arctan2(spans[:, 1], spans[:, 0])
    order = angles.argsort()
    lengths = length(spans)[order].cumsum()
    return float(angles[order][np.searchsorted(lengths, lengths[-1] / 2)])
