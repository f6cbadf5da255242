"""Derives a frame rate and frame numbers from a file's timestamps, which may be uneven or have gaps."""

import numpy as np
from numpy.typing import NDArray

from c3dpo.keypoints.columns import rows_by_text
from c3dpo.keypoints.records import Keypoints

Times = NDArray[np.float64]
"""In seconds, with NaN where unknown."""

_SLACK = 0.25  # so that a frame counts as dropped only from 1.75 periods


def frame_rate(*clips: Times) -> float | None:
    """Frames per second, ignoring gaps. None unless there are two different times."""
    steps = np.concatenate([np.diff(np.unique(times[np.isfinite(times)])) for times in clips])
    if not len(steps):
        return None
    return float(f"{1 / steps[steps < (2 - _SLACK) * np.median(steps)].mean():.6g}")


def frame_grid(times: Times, rate: float) -> NDArray[np.int64]:
    """Frame numbers from 0 that skip the dropped frames, and -1 for an unknown time."""
    known, frames = np.isfinite(times), np.full(len(times), -1)
    moments, rows = np.unique(times[known], return_inverse=True)
    steps = np.floor(np.diff(moments) * rate + _SLACK).clip(1, 2**31)
    frames[known] = np.append(0, steps.cumsum())[rows]
    return frames


def timestamp_rate(keypoints: Keypoints) -> float | None:
    """The frame rate that the file's timestamps give, if it has any."""
    if np.isnan(keypoints.times).all():
        return None
    return frame_rate(*(keypoints.times[rows] for rows in rows_by_text(keypoints.clips).values()))
