"""Finds columns of prose, which are read one after the other. Tables and receipts are read row by row."""

from statistics import median

import numpy as np

from east.geometry.quads import Floats, Indices

# Lengths are in units of the page's median text height.
_MIN_GUTTER = 0.8  # wider than the gap between words
_MIN_LINE = 14.0  # about thirty letters
_MIN_FILL = 0.75  # the fraction of a column's width that its median line covers
_MIN_LINES = 4
_SAME_LINE = 0.5  # the largest vertical distance between the centres of two texts on one line


def split_into_blocks(spans: Floats, ys: Floats) -> list[Indices]:
    """The indices of the texts in each block of a page, in reading order.

    `spans` (n, 2) are their left and right ends, and `ys` (n,) the y of their centres.
    """

    def divide(texts: Indices) -> list[Indices]:
        columns = _largest_columns(spans[texts], ys[texts])
        if columns is None:
            return [texts] if len(texts) else []
        left, right = (texts[column] for column in columns)
        rest = np.setdiff1d(texts, [*left, *right], assume_unique=True)
        is_above = ys[rest] < min(ys[left].min(), ys[right].min())
        return [block for part in (rest[is_above], left, right, rest[~is_above]) for block in divide(part)]

    return divide(np.arange(len(spans)))


def _largest_columns(spans: Floats, ys: Floats) -> tuple[Indices, Indices] | None:
    """The largest pair of prose columns. They lie on either side of a gutter, between two texts that cross it."""
    if len(spans) < 2 * _MIN_LINES:
        return None
    starts, ends = spans.T
    found = []
    for gutter in np.arange(starts.min() + _MIN_LINE, ends.max() - _MIN_LINE, _MIN_GUTTER / 4):
        crosses = (starts < gutter + _MIN_GUTTER) & (ends > gutter)
        beside = np.flatnonzero(~crosses)
        bands = np.searchsorted(np.sort(ys[crosses]), ys[beside])
        for band in np.flatnonzero(np.bincount(bands) >= 2 * _MIN_LINES):
            texts = beside[bands == band]
            left, right = texts[ends[texts] <= gutter], texts[ends[texts] > gutter]
            if _is_prose(spans[left], ys[left]) and _is_prose(spans[right], ys[right]):
                found.append((left, right))
    return max(found, key=lambda pair: len(pair[0]) + len(pair[1]), default=None)


def _is_prose(spans: Floats, ys: Floats) -> bool:
    if len(spans) < _MIN_LINES:
        return False
    order = ys.argsort()
    lines = np.concatenate([[0], (np.diff(ys[order]) > _SAME_LINE).cumsum()])
    covered = np.bincount(lines, weights=np.diff(spans[order])[:, 0])
    return len(covered) >= _MIN_LINES and bool(median(covered) >= max(_MIN_LINE, _MIN_FILL * np.ptp(spans)))
