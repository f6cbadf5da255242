"""Groups samples into tracks: by the data's ids, or else by proximity from frame to frame."""

from collections import defaultdict
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data import Rows
from c3dpo.keypoints.records import UNKNOWN, Keypoints

_MAX_MOVE = 1.0  # the largest mean movement of one individual's points between frames, in radii
_NO_MATCH = 1e6


def find_tracks(keypoints: Keypoints, max_gap: int, merge_lone: bool = False) -> list[Rows]:
    """The rows of each individual, in the order of their frames. Samples with no frame number or no size are in none.

    A track without an id ends when it has been lost for more than `max_gap` frames. With `merge_lone`, a clip that
    never has two samples in a frame is one track, however they jump.
    """
    groups, radii, classes = defaultdict(list), keypoints.radii, keypoints.classes[1]
    for row in np.flatnonzero((keypoints.frames != UNKNOWN) & (radii > 0)).tolist():
        groups[keypoints.clips[row], keypoints.tracks[row], classes[row]].append(row)
    tracks: list[Rows] = []
    for (_, name, _), members in groups.items():
        rows = np.array(members)[np.argsort(keypoints.frames[members], kind="stable")]
        is_one = (name or merge_lone) and np.diff(keypoints.frames[rows]).all()
        tracks += [rows] if is_one else _by_proximity(keypoints, rows, radii, max_gap)
    return tracks


def frame_step(frames: NDArray[np.int64]) -> int:
    """The median step between frame numbers, which exceeds 1 if a detector skipped frames."""
    steps = np.diff(np.unique(frames))
    return median_low(steps.tolist()) if len(steps) else 1


def shuffled(rows: Rows) -> Rows:
    """A fixed random order, to compare distant frames. A constant offset could match the period of a gait."""
    return np.random.default_rng(0).permutation(rows)


def _by_proximity(keypoints: Keypoints, rows: Rows, radii: NDArray[np.float32], max_gap: int) -> list[Rows]:
    from scipy.optimize import linear_sum_assignment  # slow to import

    frames = keypoints.frames
    patience = max_gap + frame_step(frames[rows])
    tracks: list[list[int]] = []
    active: list[list[int]] = []
    for present in np.split(rows, np.flatnonzero(np.diff(frames[rows])) + 1):
        active = [track for track in active if frames[present[0]] - frames[track[-1]] <= patience]
        last = np.array([track[-1] for track in active], np.intp)
        costs = _distances(keypoints, last, present) / np.maximum(radii[last, None], radii[present])
        costs[costs > _MAX_MOVE] = _NO_MATCH
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        owners = {int(new): old for old, new in pairs if costs[old, new] < _NO_MATCH}
        for index, row in enumerate(present.tolist()):
            if index in owners:
                active[owners[index]].append(row)
            else:
                tracks.append([row])
                active.append(tracks[-1])
    return [np.array(track) for track in tracks]


def _distances(keypoints: Keypoints, first: Rows, second: Rows) -> NDArray[np.float64]:
    """(first, second): the mean distance between the points that both show; else that between their centroids."""
    points, visible = keypoints.points, keypoints.visible
    shared = visible[first, None] & visible[second]
    apart = np.linalg.norm(points[first, None] - points[second], axis=-1)
    centroids = [points[rows].sum(1) / visible[rows].sum(1, keepdims=True) for rows in (first, second)]
    centroid_distances = np.linalg.norm(centroids[0][:, None] - centroids[1], axis=-1)
    point_distances = (apart * shared).sum(-1) / shared.sum(-1).clip(min=1)
    return np.asarray(np.where(shared.any(-1), point_distances, centroid_distances))
