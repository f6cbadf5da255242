"""Quadrilaterals, as arrays (n, 4, 2) of (x, y) with y downwards. Pixel (0, 0) covers the square from 0 to 1.

Edge i runs from corner i to corner i + 1. Clockwise and anticlockwise mean as seen on a screen.
"""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]

EPSILON = 1e-4
_NEXT, _PREVIOUS = [1, 2, 3, 0], [3, 0, 1, 2]


def rotation(radians: float) -> Floats:
    """The matrix by which `points @ rotation(radians)` turns points clockwise."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([(cos, sin), (-sin, cos)])


def edges(quads: Floats) -> Floats:
    return quads[..., _NEXT, :] - quads


def length(vectors: Floats) -> Floats:
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))


def cross(a: Floats, b: Floats) -> Floats:
    """Positive where b is a clockwise turn from a."""
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def signed_area(quads: Floats) -> Floats:
    """Positive for clockwise quads."""
    return cross(quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1]) / 2


def is_convex(quads: Floats) -> Bools:
    """Whether every corner turns the same way. Quads without area are not convex."""
    sides = edges(quads)
    turns = cross(sides, sides[:, _NEXT])
    return np.asarray((turns > 0).all(axis=1) | (turns < 0).all(axis=1))


def extents(quads: Floats) -> tuple[Floats, Floats]:
    """The mean lengths of the long and of the short pair of edges: a line's length and its height."""
    pairs = length(edges(quads)).reshape(-1, 2, 2).mean(axis=1)
    return pairs.max(axis=1), pairs.min(axis=1)


def contains(quads: Floats, points: Floats) -> Bools:
    """(n, ...): whether each convex quad holds each of the points (..., 2). Borders count."""
    flat = points.reshape(-1, 2)
    sides = cross(edges(quads)[:, :, None], flat - quads[:, :, None])  # (n, 4, points)
    in_box = (flat >= quads.min(axis=1)[:, None]) & (flat <= quads.max(axis=1)[:, None])
    inside = in_box.all(axis=2) & ((sides >= 0).all(axis=1) | (sides <= 0).all(axis=1))
    return np.asarray(inside).reshape(len(quads), *points.shape[:-1])


def start_at(quads: Floats, first: Indices) -> Floats:
    """The same quads, each beginning at its corner `first`."""
    return quads[np.arange(len(quads))[:, None], (first[:, None] + np.arange(4)) % 4]


def reorder(quads: Floats) -> Floats:
    """Sort the corners as the original does: anticlockwise, and from the top left for an upright box."""
    rows = np.arange(len(quads))[:, None]
    quads = quads[rows, np.lexsort((quads[..., 1], quads[..., 0]))]
    a, others = quads[:, 0], quads[:, 1:]
    # Seen from the leftmost corner, the opposite one has the middle slope, and the steepest lies below.
    by_slope = others[rows, np.argsort(_slope(others, a[:, None]), axis=1, kind="stable")]
    d, c, b = by_slope.transpose(1, 0, 2)
    return start_at(np.stack([a, b, c, d], axis=1), np.where(_slope(c, a) < _slope(b, d), 3, 0))


def _slope(p: Floats, q: Floats) -> Floats:
    return (p[..., 1] - q[..., 1]) / (p[..., 0] - q[..., 0] + EPSILON)


def long_edge(quads: Floats) -> Indices:
    """0 or 1: that edge and the one opposite are the long pair. Reordered horizontal text has 1."""
    sides = length(edges(quads))
    return np.asarray(sides[:, 1] + sides[:, 3] > sides[:, 0] + sides[:, 2], np.intp)


def shrink(quads: Floats, ratio: float, as_original: bool = False) -> tuple[Floats, Floats]:
    """The quads made shorter, and then also thinner, by `ratio` of the shorter edge at each corner."""
    sides = edges(quads)
    lengths = length(sides)
    # The original compares each edge with the next, which does not touch the corner that moves.
    reach = ratio * np.minimum(lengths, lengths[:, _NEXT if as_original else _PREVIOUS])[..., None]
    angle = np.arctan(np.abs(sides[..., 1]) / (np.abs(sides[..., 0]) + EPSILON))
    slant = np.stack([np.cos(angle), np.sin(angle)], axis=-1)

    def pull_in(corners: Floats, chosen: Bools) -> Floats:
        along = np.sign(edges(corners)) * slant * chosen[..., None]
        return np.asarray(corners + reach * (along - along[:, _PREVIOUS]))

    is_long = np.arange(4) % 2 == long_edge(quads)[:, None]
    shorter = pull_in(quads, is_long)
    return shorter, pull_in(shorter, ~is_long)


def clockwise_from_top_left(quads: Floats) -> Floats:
    """Clockwise from the top left of the text, whose top is taken to be the edge that runs furthest rightwards."""
    clockwise = np.where((signed_area(quads) < 0)[:, None, None], quads[:, ::-1], quads)
    return start_at(clockwise, edges(clockwise)[..., 0].argmax(axis=1))


def upright(quads: Floats) -> Floats:
    """Upright boxes through the middles of the quads' edges. Bounding boxes would be too tall for tilted text."""
    middles = quads + edges(quads) / 2
    (left, top), (right, bottom) = middles.min(axis=1).T, middles.max(axis=1).T
    return np.stack([left, top, right, top, right, bottom, left, bottom], axis=1).reshape(-1, 4, 2)
