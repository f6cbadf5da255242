"""Columns of prose, which are read one after the other. A table's or a receipt's are read across."""

import numpy as np

from east.geometry.quads import Floats, Indices

# Lengths are in heights of the page's typical text.
_MIN_GUTTER = 0.8  # wider than the gap between words
_MIN_LINE = 14.0  # about thirty letters
_MIN_FILL = 0.75  # of its column's width, that the typical line covers
_MIN_LINES = 4
_SAME_LINE = 0.5  # between the middles of two texts


def blocks(spans: Floats, levels: Floats) -> list[Indices]:
    """The texts of each part of a page, in reading order.

    `spans` (n, 2) are their left and right ends, and `levels` (n,) their middles from the top, in typical heights.
    """

    def divided(texts: Indices) -> list[Indices]:
        columns = _largest_columns(spans[texts], levels[texts])
        if columns is None:
            return [texts] if len(texts) else []
        left, right = (texts[column] for column in columns)
        rest = np.setdiff1d(texts, [*left, *right])
        is_above = levels[rest] < min(levels[left].min(), levels[right].min())
        return [block for part in (rest[is_above], left, right, rest[~is_above]) for block in divided(part)]

    return divided(np.arange(len(spans)))


def _largest_columns(spans: Floats, levels: Floats) -> tuple[Indices, Indices] | None:
    """The texts on either side of a gutter, from one text that crosses it to the next."""
    if len(spans) < 2 * _MIN_LINES:
        return None
    starts, ends = spans.T
    found = []
    for gutter in np.arange(starts.min() + _MIN_LINE, ends.max() - _MIN_LINE, _MIN_GUTTER / 4):
        crosses = (starts < gutter + _MIN_GUTTER) & (ends > gutter)
        beside = np.flatnonzero(~crosses)
        bands = np.searchsorted(np.sort(levels[crosses]), levels[beside])
        for band in np.flatnonzero(np.bincount(bands) >= 2 * _MIN_LINES):
            texts = beside[bands == band]
            left, right = texts[ends[texts] <= gutter], texts[ends[texts] > gutter]
            if _is_prose(spans[left], levels[left]) and _is_prose(spans[right], levels[right]):
                found.append((left, right))
    return max(found, key=lambda pair: len(pair[0]) + len(pair[1]), default=None)


def _is_prose(spans: Floats, levels: Floats) -> bool:
    if len(spans) < _MIN_LINES:
        return False
    order = levels.argsort()
    lines = np.concatenate([[0], (np.diff(levels[order]) > _SAME_LINE).cumsum()])
    covered = np.bincount(lines, weights=np.diff(spans[order])[:, 0])
    return len(covered) >= _MIN_LINES and bool(np.median(covered) >= max(_MIN_LINE, _MIN_FILL * np.ptp(spans)))
