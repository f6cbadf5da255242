"""Samples that show nearly the same 3D shape: neighbouring frames, and the frames of simultaneous cameras.

Two views of one shape are tied by the epipolar constraint: their four rows of coordinates have rank 3. That needs no
model, and decides whether numbers that look like frames are to be trusted.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.samples import spread
from c3dpo.data.keypoints import UNKNOWN, Keypoints
from c3dpo.motion.tracks import Rows, find_tracks, frame_step, shuffled

_OFFSETS = (1, 2)  # frames either way
_MAX_GAP = 5  # frames
_MIN_FRAMES = 20
_STRETCH = 64  # frames
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MIN_SHARED = 6  # points. Any four fit the constraint
_SURVEYED = 200  # pairs
_MAX_CAMERAS = 32  # tracks of the same span that are compared with each other
_MAX_MISFIT = 0.06  # of the radius
_NEARER = 0.75  # the misfit of true neighbours, at most, over that of frames far apart
_PARALLAX = 4.0  # times the misfit, from which a second view measures depth


@dataclass(frozen=True)
class Neighbours:
    rows: Rows
    """(S, K): each sample's neighbours, or -1."""
    cameras: int
    """The most that saw one individual at once."""
    triangulated: float
    """The share of the samples that a neighbour shows from another side."""

    def __str__(self) -> str:
        linked = int((self.rows >= 0).any(1).sum())
        if not linked:
            return "none: no sample has a like frame beside it, or a second camera"
        cameras = f", by up to {self.cameras} cameras at once" if self.cameras > 1 else ""
        return f"{linked:,} samples have some; {self.triangulated:.0%} are also seen from another side{cameras}"


def in_stretches(keypoints: Keypoints, most: int | None) -> Keypoints:
    """About `most` of the samples that are frames, and all others. The cameras of one scene keep the same frames."""
    is_frame = keypoints.frames != UNKNOWN
    if most is None or is_frame.sum() <= most:
        return keypoints
    stretches = keypoints.frames // (_STRETCH * frame_step(keypoints.frames[is_frame]))
    lots = stretches * _GOLDEN_RATIO % 1  # evenly spread, however few there are
    return keypoints.select(~is_frame | (lots <= np.quantile(lots[is_frame], most / is_frame.sum())))


def find_neighbours(keypoints: Keypoints) -> Neighbours:
    tracks = [rows for rows in find_tracks(keypoints, _MAX_GAP, lone_is_one=True) if len(rows) >= _MIN_FRAMES]
    pairs, other_side = [np.zeros((2, 0), np.intp)], np.zeros(len(keypoints), bool)
    for rows in tracks:
        misfit, parallax = _of_single_frames(keypoints, rows[:-1], rows[1:])
        if misfit < min(_NEARER * _of_single_frames(keypoints, rows, shuffled(rows))[0], _MAX_MISFIT):
            pairs += [_in_time(keypoints, rows, offset) for offset in _OFFSETS]
            other_side[rows] = parallax > max(_PARALLAX * misfit, _MAX_MISFIT)
    simultaneous = _simultaneous(keypoints, tracks)
    other_side[simultaneous] = True
    table = _table(np.concatenate([*pairs, simultaneous], 1), len(keypoints))
    return Neighbours(table, 1 + int(np.bincount(simultaneous.ravel()).max(initial=0)), float(other_side.mean()))


def _in_time(keypoints: Keypoints, rows: Rows, offset: int) -> Rows:
    frames = keypoints.frames[rows]
    near = frames[offset:] - frames[:-offset] <= offset * frame_step(frames)
    return np.stack([rows[:-offset][near], rows[offset:][near]])


def _simultaneous(keypoints: Keypoints, tracks: list[Rows]) -> Rows:
    """(2, pairs), from tracks of different clips that begin and end together, and that one pair of cameras explains."""
    frames, by_span = keypoints.frames, defaultdict(list)
    for rows in tracks:
        by_span[round(np.log1p(frames[rows[-1]]) * 4)].append(rows)
    pairs = [np.zeros((2, 0), np.intp)]
    for members in by_span.values():
        for first, second in combinations(members[:_MAX_CAMERAS], 2):
            _, ours, theirs = np.intersect1d(frames[first], frames[second], return_indices=True)
            if keypoints.clips[first[0]] == keypoints.clips[second[0]] or len(ours) < _MIN_FRAMES:
                continue
            a, b = first[ours], second[theirs]
            misfit = _of_fixed_cameras(keypoints, a, b)
            if misfit < min(_NEARER * _of_fixed_cameras(keypoints, a, shuffled(b)), _MAX_MISFIT):
                pairs.append(np.stack([a, b]))
    return np.concatenate(pairs, 1)


def _stacked(keypoints: Keypoints, first: Rows, second: Rows) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Some of these pairs as (pairs, N, 4), each view centred and of radius 1; and the points that both show."""
    chosen = spread(len(first), _SURVEYED)
    shared = keypoints.visible[first[chosen]] & keypoints.visible[second[chosen]]
    enough = shared.sum(1) >= _MIN_SHARED
    weights, views = (shared / shared.sum(1, keepdims=True).clip(min=1))[enough, :, None], []
    for rows in (first, second):
        points = keypoints.points[rows[chosen]][enough]
        points = (points - (weights * points).sum(1, keepdims=True)) * (weights > 0)
        views.append(points / np.sqrt((weights * points**2).sum((1, 2), keepdims=True)).clip(min=1e-9))
    return np.concatenate(views, 2), shared[enough]


def _of_single_frames(keypoints: Keypoints, first: Rows, second: Rows) -> tuple[float, float]:
    """The median misfit and parallax, in radii, where each pair has cameras of its own."""
    stacked, shared = _stacked(keypoints, first, second)
    if not len(stacked):
        return np.inf, 0.0
    values = np.median(np.linalg.svd(stacked, compute_uv=False) / np.sqrt(shared.sum(1, keepdims=True)), axis=0)
    return float(values[3]), float(values[2])


def _of_fixed_cameras(keypoints: Keypoints, first: Rows, second: Rows) -> float:
    """The median misfit of a point, in radii, where all pairs have the same two cameras."""
    stacked, shared = _stacked(keypoints, first, second)
    if not len(stacked):
        return np.inf
    points = stacked[shared]
    return float(np.median(abs(points @ np.linalg.eigh(points.T @ points).eigenvectors[:, 0])))


def _table(pairs: Rows, count: int) -> Rows:
    """Pairs (2, pairs) as each row's partners (count, K)."""
    rows, partners = np.concatenate([pairs, pairs[::-1]], 1)
    order = np.argsort(rows, kind="stable")
    sizes = np.bincount(rows, minlength=count)
    table = np.full((count, sizes.max(initial=0)), -1, np.intp)
    table[rows[order], np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows[order]]] = partners[order]
    return table
