"""Cuts a track into runs of continuous motion, each with a row for every frame."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data import Rows
from c3dpo.keypoints.columns import repeated, texts
from c3dpo.keypoints.records import Keypoints
from c3dpo.motion.tracks import frame_step, shuffled

_MIN_FRAMES = 3
# Limits on the change of pose, which is the mean distance in radii between the points of two centred poses.
_STILL = 0.1  # a detector's noise can cause this much
_SMOOTH = 0.75  # the change between consecutive frames, relative to that between distant ones


@dataclass(frozen=True)
class Run:
    rows: Rows
    """The rows of its frames, which are evenly spaced."""
    rate: float
    """Rows per second."""


def continuous_runs(keypoints: Keypoints, track: Rows, max_gap: int) -> list[Rows]:
    """Cuts the track at long gaps and at cuts of the video. Returns none if its poses jump as if shuffled."""
    if len(track) < _MIN_FRAMES:
        return []
    changes, travel = _differences(keypoints, track[:-1], track[1:])
    far = _differences(keypoints, track, shuffled(track))[0]
    if np.median(changes) > max(_STILL, _SMOOTH * float(np.median(far))):
        return []
    frames = keypoints.frames[track]
    gaps, step = np.diff(frames), frame_step(frames)
    is_cut = (gaps > max_gap + np.gcd.reduce(gaps)) | (travel > (1 + 3 * np.median(travel)) * gaps / step)
    return [rows for rows in np.split(track, np.flatnonzero(is_cut) + 1) if len(rows) >= _MIN_FRAMES]


def with_missing_frames(keypoints: Keypoints, stretches: list[Rows], fps: float) -> tuple[Keypoints, list[Run]]:
    """A missing frame uses the input's empty row for it if there is one, and otherwise a new row at the end."""
    frames, empty = keypoints.frames, np.flatnonzero((keypoints.radii == 0) & ~keypoints.broken)
    spare = {(keypoints.clips[row], keypoints.tracks[row], frames[row]): row for row in empty}
    runs, added = [], list[tuple[int, int]]()  # each new row's frame, and the row that it copies
    for rows in stretches:
        step, first = int(np.gcd.reduce(np.diff(frames[rows]))), rows[0]
        grid = np.full((frames[rows[-1]] - frames[first]) // step + 1, -1, np.intp)
        grid[(frames[rows] - frames[first]) // step] = rows
        for index in np.flatnonzero(grid < 0):
            frame, new = frames[first] + step * index, len(keypoints) + len(added)
            grid[index] = spare.pop((keypoints.clips[first], keypoints.tracks[first], frame), new)
            if grid[index] == new:
                added.append((frame, first))
        runs.append(Run(grid, fps / step))
    return (keypoints.followed_by([_empty_rows(keypoints, *np.array(added).T)]) if added else keypoints), runs


def _empty_rows(keypoints: Keypoints, frames: NDArray[np.int64], like: Rows) -> Keypoints:
    rows = keypoints.select(like)
    return replace(
        rows,
        points=np.zeros_like(rows.points),
        visible=np.zeros_like(rows.visible),
        frames=frames,
        ids=texts(f"{frame}:filled" for frame in frames),
        images=repeated("", len(frames)),
        truth=None,
    )


def _differences(keypoints: Keypoints, first: Rows, second: Rows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each pair of rows, in radii: how much the pose changes, and how far the figure moves."""
    shared = keypoints.visible[first] & keypoints.visible[second]
    weights = shared / shared.sum(1, keepdims=True).clip(min=1)
    moves = (keypoints.points[second] - keypoints.points[first]) / np.median(keypoints.radii[first])
    common = (weights[..., None] * moves).sum(1, keepdims=True)
    return (weights * np.linalg.norm(moves - common, axis=2)).sum(1), np.linalg.norm(common[:, 0], axis=1)
