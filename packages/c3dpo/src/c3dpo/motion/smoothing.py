"""Whittaker's smoother: the series nearest to the data whose acceleration is small. It has no lag, and bridges gaps."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_MIN_STIFFNESS = 1e-4  # a stiffness that leaves known values as they are
_OUTLIER = 4.0  # times the median distance from the curve
_TINY = 1e-9


def is_present(points: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Whether all coordinates of each point (..., C) are finite."""
    return np.asarray(np.isfinite(points).all(-1))


def stiffness(cutoff: float, rate: float) -> float:
    """The weight on acceleration at which a wave of `cutoff` Hz keeps half its amplitude. 0 turns smoothing off."""
    if not 0 < cutoff < rate / 2:
        return _MIN_STIFFNESS
    return float((2 - 2 * np.cos(2 * np.pi * cutoff / rate)) ** -2)


def smooth(series: Array, stiffness: float, robust: bool = False) -> Array:
    """Smooths points (F, N, C) and interpolates NaN. A point that is known in fewer than two frames is unchanged.

    With `robust`, values far from the curve get less weight, so a detector's brief errors leave no bump.
    """
    result = series.copy()
    for point in range(series.shape[1] if len(series) > 2 else 0):
        known = is_present(series[:, point])
        if known.sum() < 2:
            continue
        values, weights = np.nan_to_num(series[:, point]), known.astype(np.float64)
        curve = _solve(values, weights, stiffness)
        for _ in range(2 if robust and stiffness > _MIN_STIFFNESS else 0):
            distances = np.linalg.norm(values - curve, axis=1)
            # Without noise the distances are tiny, and a sharp turn is no outlier. So half a step is always allowed.
            travel = np.linalg.norm(np.gradient(curve, axis=0), axis=1)
            limit = _OUTLIER * np.median(distances[known]) + travel / 2 + _TINY
            curve = _solve(values, weights * (limit / np.maximum(distances, limit)) ** 2, stiffness)
        result[:, point] = curve
    return result


def _solve(values: Array, weights: Array, stiffness: float) -> Array:
    """Solves (W + stiffness D'D) x = W values, where D takes second differences."""
    from scipy.linalg import solveh_banded  # slow to import

    ones, bands = np.ones(len(values) - 2), np.zeros((3, len(values)))
    bands[0, 2:], bands[1, 1:], bands[2] = ones, np.convolve(ones, [-2, -2]), np.convolve(ones, [1, 4, 1])
    bands *= stiffness
    bands[2] += weights
    mean = np.average(values, 0, weights)
    solution: Array = solveh_banded(bands, weights[:, None] * (values - mean)) + mean
    return solution


def known_or_fillable(known: NDArray[np.bool_], max_gap: int) -> NDArray[np.bool_]:
    """(F, N): what is `known`, and the gaps of up to `max_gap` frames that have known frames on both sides."""
    frames = np.arange(len(known))[:, None]
    before = np.maximum.accumulate(np.where(known, frames, -np.inf))
    after = np.minimum.accumulate(np.where(known, frames, np.inf)[::-1])[::-1]
    reached: NDArray[np.bool_] = after - before <= max_gap + 1
    return reached
