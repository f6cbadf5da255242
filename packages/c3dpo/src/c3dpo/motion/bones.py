"""Keeping each bone of a track at one length, while the whole figure may grow and shrink with its distance."""

import numpy as np

from c3dpo.config import Bones
from c3dpo.motion.smoothing import Array, smoothed, stiffness
from c3dpo.skeletons.graph import incidence_array

_SIZE_CUTOFF = 0.3  # Hz. Nobody comes nearer and goes away again faster
_ROUNDS = 20
_GIVE = np.array([0.05, 0.05, 1.0])  # of x, y and depth. The first two were measured
_SLACK = 0.15  # A bone that lies across the view would otherwise turn a small error in length into a large one in depth


def apparent_size(points: Array, bones: Bones, rate: float) -> Array:
    """(F,): how large the figure (F, N, 3) looks in each frame, over how large it usually does."""
    if not bones:
        return np.ones(len(points))
    lengths = _lengths(points, bones)
    ratios = np.median(lengths / np.median(lengths, 0), 1)
    return np.asarray(np.exp(smoothed(np.log(ratios)[:, None, None], stiffness(_SIZE_CUTOFF, rate))[:, 0, 0]))


def with_steady_bones(points: Array, bones: Bones, rate: float) -> Array:
    """Points (F, N, 3), moved mostly in depth until their bones are near their median lengths."""
    if not bones:
        return points
    size = apparent_size(points, bones, rate)[:, None]
    wanted = size * np.median(_lengths(points, bones) / size, 0)
    ends = incidence_array(bones, points.shape[1])
    shares = ends / np.abs(ends).sum(1, keepdims=True).clip(min=2)
    for _ in range(_ROUNDS):
        vectors = ends.T @ points
        lengths = np.linalg.norm(vectors, axis=2).clip(min=1e-9)
        directions = vectors / lengths[..., None]
        steps = (wanted - lengths) / (directions**2 @ _GIVE + _SLACK)
        points = points + shares @ (steps[..., None] * directions * _GIVE)
    return points


def _lengths(points: Array, bones: Bones) -> Array:
    starts, ends = np.array(bones).T
    return np.asarray(np.linalg.norm(points[:, ends] - points[:, starts], axis=2).clip(min=1e-9))
