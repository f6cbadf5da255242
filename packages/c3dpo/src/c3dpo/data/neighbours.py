"""Finds samples that show nearly the same 3D shape: adjacent frames, and the frames of simultaneous cameras.

Two views of one shape obey the epipolar constraint: their four rows of coordinates have rank 3. That test needs no
model, and shows whether the frame numbers can be trusted.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data import Rows, spread
from c3dpo.data.takes import CAMERA, move_together, without_camera
from c3dpo.keypoints.records import UNKNOWN, Keypoints
from c3dpo.motion.tracks import find_tracks, frame_step, shuffled

_OFFSETS = (1, 2)  # frames either way
_MAX_GAP = 5  # frames
_MIN_FRAMES = 20
_BLOCK_FRAMES = 64  # subsampling keeps or drops this many consecutive frames together
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MIN_SHARED = 6  # points. Any four fit the constraint
_SAMPLE_SIZE = 200  # pairs
_MAX_CAMERAS = 32  # tracks of the same span that are compared with each other
_MAX_MISFIT = 0.06  # of the radius
_MAX_MISFIT_RATIO = 0.75  # the largest misfit of true neighbours, relative to that of distant frames
_MIN_PARALLAX_RATIO = 3.0  # the parallax, relative to the misfit, from which a second view measures depth


@dataclass(frozen=True)
class Neighbours:
    rows: Rows
    """(S, K): each sample's neighbours, or -1."""
    cameras: int
    """The largest number of cameras that saw one individual at once."""
    stereo: list[Rows]
    """For each track that a second camera shows from another side: its rows and that camera's, (2, F)."""
    triangulated: float
    """The fraction of the samples that a neighbour shows from another side."""

    def __str__(self) -> str:
        linked = int((self.rows >= 0).any(1).sum())
        if not linked:
            return "none: no sample has a similar adjacent frame or a second camera"
        cameras = f", by up to {self.cameras} cameras at once" if self.cameras > 1 else ""
        return f"{linked:,} samples have some; {self.triangulated:.0%} are also seen from another side{cameras}"


@dataclass(frozen=True)
class _CameraPair:
    tracks: tuple[int, int]
    rows: Rows
    """(2, F)"""
    parallax: float


def subsample_frames(keypoints: Keypoints, limit: int | None) -> Keypoints:
    """Keeps about `limit` video frames, and all still images. The cameras of one scene keep the same frames."""
    is_frame = keypoints.frames != UNKNOWN
    if limit is None or is_frame.sum() <= limit:
        return keypoints
    stretches = keypoints.frames // (_BLOCK_FRAMES * frame_step(keypoints.frames[is_frame]))
    draws = stretches * _GOLDEN_RATIO % 1  # evenly spread, however few there are
    return keypoints.select(~is_frame | (draws <= np.quantile(draws[is_frame], limit / is_frame.sum())))


def find_neighbours(keypoints: Keypoints, cameras: str | None = None, by_take: bool = False) -> Neighbours:
    """`cameras` and `by_take` are --cameras and --synthesis.by-take."""
    keypoints = replace(keypoints, frames=keypoints.moments) if cameras else keypoints
    tracks = [rows for rows in find_tracks(keypoints, _MAX_GAP, merge_lone=True) if len(rows) >= _MIN_FRAMES]
    pairs, other_side = [np.zeros((2, 0), np.intp)], np.zeros(len(keypoints), bool)
    for rows in tracks:
        misfit, parallax = _epipolar_fit_per_pair(keypoints, rows[:-1], rows[1:])
        if misfit < min(_MAX_MISFIT_RATIO * _epipolar_fit_per_pair(keypoints, rows, shuffled(rows))[0], _MAX_MISFIT):
            pairs += [_adjacent_pairs(keypoints, rows, offset) for offset in _OFFSETS]
            other_side[rows] = parallax > max(_MIN_PARALLAX_RATIO * misfit, _MAX_MISFIT)
    views = _simultaneous(keypoints, tracks, cameras, by_take or bool(cameras))
    simultaneous = np.concatenate([pairs[0], *(pair.rows for pair in views)], 1)
    stereo = _best_stereo_pairs(views)
    for rows in stereo:
        other_side[rows[0]] = True
    table = _partner_table(np.concatenate([*pairs, simultaneous], 1), len(keypoints))
    camera_count = 1 + int(np.bincount(simultaneous.ravel()).max(initial=0))
    return Neighbours(table, camera_count, stereo, float(other_side.mean()))


def _adjacent_pairs(keypoints: Keypoints, rows: Rows, offset: int) -> Rows:
    frames = keypoints.frames[rows]
    near = frames[offset:] - frames[:-offset] <= offset * frame_step(frames)
    return np.stack([rows[:-offset][near], rows[offset:][near]])


def _simultaneous(keypoints: Keypoints, tracks: list[Rows], cameras: str | None, by_take: bool) -> list[_CameraPair]:
    """Tracks of different clips that show one individual at the same time."""
    frames, by_span, pairs = keypoints.frames, defaultdict(list), []
    sizes = Counter(keypoints.clips[rows[0]] for rows in tracks)
    for track, rows in enumerate(tracks):
        by_span[keypoints.takes[rows[0]] if by_take else round(np.log1p(frames[rows[-1]]) * 4)].append(track)
    for first, second in (two for members in by_span.values() for two in combinations(members[:_MAX_CAMERAS], 2)):
        _, ours, theirs = np.intersect1d(frames[tracks[first]], frames[tracks[second]], return_indices=True)
        a, b = tracks[first][ours], tracks[second][theirs]
        if len(a) < _MIN_FRAMES or keypoints.clips[a[0]] == keypoints.clips[b[0]]:
            continue
        misfit, parallax = _epipolar_fit_fixed(keypoints, a, b)
        beats_shuffled = misfit < _MAX_MISFIT_RATIO * _epipolar_fit_fixed(keypoints, a, shuffled(b))[0]
        fits = misfit < _MAX_MISFIT
        clips = keypoints.clips[a[0]], keypoints.clips[b[0]]
        is_lone = sizes[clips[0]] == sizes[clips[1]] == 1  # there is no other individual to confuse it with
        if not by_take:
            is_pair = beats_shuffled and fits
        elif cameras or without_camera(clips[0], CAMERA) == without_camera(clips[1], CAMERA):
            # A subject that hardly moves fits at any offset in time, and a wide lens never fits well.
            is_pair = beats_shuffled or (is_lone and (bool(cameras) or misfit < _MAX_MISFIT / 2))
        else:  # two dancers who turn together also fit one epipolar geometry
            is_pair = beats_shuffled and fits and move_together(keypoints, a, b)
        if is_pair:
            pairs.append(_CameraPair((first, second), np.stack([a, b]), parallax * (fits and parallax > _MAX_MISFIT)))
    return pairs


def _best_stereo_pairs(pairs: list[_CameraPair]) -> list[Rows]:
    """Pairs each track with the camera that best shows its depth. Cameras that face each other show no depth."""
    chosen: dict[int, Rows] = {}
    for pair in sorted(pairs, key=lambda pair: -pair.parallax * pair.rows.shape[1]):
        if pair.parallax:
            chosen.setdefault(pair.tracks[0], pair.rows)
            chosen.setdefault(pair.tracks[1], pair.rows[::-1].copy())
    return list(chosen.values())


def _stacked(keypoints: Keypoints, first: Rows, second: Rows) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """A subset of the pairs as (pairs, N, 4), with each view standardised, and the points that both show."""
    chosen = spread(len(first), _SAMPLE_SIZE)
    shared = keypoints.visible[first[chosen]] & keypoints.visible[second[chosen]]
    enough = shared.sum(1) >= _MIN_SHARED
    weights, views = (shared / shared.sum(1, keepdims=True).clip(min=1))[enough, :, None], []
    for rows in (first, second):
        points = keypoints.points[rows[chosen]][enough]
        points = (points - (weights * points).sum(1, keepdims=True)) * (weights > 0)
        views.append(points / np.sqrt((weights * points**2).sum((1, 2), keepdims=True)).clip(min=1e-9))
    return np.concatenate(views, 2), shared[enough]


def _epipolar_fit_per_pair(keypoints: Keypoints, first: Rows, second: Rows) -> tuple[float, float]:
    """The median misfit and parallax, in radii, where each pair has cameras of its own."""
    stacked, shared = _stacked(keypoints, first, second)
    if not len(stacked):
        return np.inf, 0.0
    values = np.median(np.linalg.svd(stacked, compute_uv=False) / np.sqrt(shared.sum(1, keepdims=True)), axis=0)
    return float(values[3]), float(values[2])


def _epipolar_fit_fixed(keypoints: Keypoints, first: Rows, second: Rows) -> tuple[float, float]:
    """A point's median misfit and parallax, in radii, where all pairs have the same two cameras."""
    stacked, shared = _stacked(keypoints, first, second)
    if not len(stacked):
        return np.inf, 0.0
    points = stacked[shared]
    misfit, parallax = np.median(abs(points @ np.linalg.eigh(points.T @ points).eigenvectors[:, :2]), axis=0)
    return float(misfit), float(parallax)


def _partner_table(pairs: Rows, count: int) -> Rows:
    """Turns pairs (2, pairs) into a table (count, K) of each row's partners."""
    rows, partners = np.concatenate([pairs, pairs[::-1]], 1)
    order = np.argsort(rows, kind="stable")
    sizes = np.bincount(rows, minlength=count)
    table = np.full((count, sizes.max(initial=0)), -1, np.intp)
    table[rows[order], np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows[order]]] = partners[order]
    return table
