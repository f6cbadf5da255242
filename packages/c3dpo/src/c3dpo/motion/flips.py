"""Repairs runs of frames in which a detector swapped left and right, or the model mirrored the depth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from c3dpo.config import Bones
from c3dpo.motion.smoothing import Array
from c3dpo.skeletons.graph import limb_points

# Costs in radii. Limbs that cross look much like limbs that swap, so a repair must bring a clear gain.
_SWITCH = 0.1  # for each start and end of a flipped stretch
_PER_SECOND = 0.5  # for each second of that stretch


def with_sides_repaired(points: Array, opposites: Sequence[int], bones: Bones, radius: float, rate: float) -> Array:
    """Repairs points (F, N, 2): first the whole body, then each pair of limbs, and then each pair of points."""
    twins = np.array(opposites)
    sided = set(np.flatnonzero(twins != np.arange(len(twins))).tolist())
    hanging = [sided & limb for limb in limb_points(bones, len(twins))]
    pairs = {tuple(sorted(limb | {opposites[point] for point in limb})) for limb in hanging if limb}
    singles = [(point, twin) for point, twin in enumerate(opposites) if point < twin]
    points = points.copy()
    for members in map(np.array, [sorted(sided), *sorted(pairs), *singles]):
        own, swapped = points[:, members], points[:, twins[members]]
        points[:, members] = np.where(_flipped(own / radius, swapped / radius, rate)[:, None, None], swapped, own)
    return points


def with_depth_repaired(depth: Array, radius: float, rate: float) -> Array:
    """Repairs depths (F, N, 1) that are centred on their mean."""
    return np.where(_flipped(depth / radius, -depth / radius, rate)[:, None, None], -depth, depth)


def _flipped(series: Array, other: Array, rate: float) -> NDArray[np.bool_]:
    """(F,): the frames in which using `other` shortens the motion, by the Viterbi algorithm."""
    frames = np.flatnonzero(np.isfinite(series).any((1, 2)))
    flipped = np.zeros(len(series), bool)
    stay, switch = (_mean_distance(series[frames[:-1]], later[frames[1:]]) for later in (series, other))
    extra = np.nan_to_num(switch - stay) + _SWITCH
    if not (extra < 0).any():
        return flipped
    kept_cost, flipped_cost, origins_by_frame = 0.0, _PER_SECOND / rate, []
    for cost in extra.tolist():
        # For each state: whether its cheapest path comes from a flipped frame.
        origins_by_frame.append((flipped_cost + cost < kept_cost, flipped_cost <= kept_cost + cost))
        kept_cost, flipped_cost = min(kept_cost, flipped_cost + cost), min(flipped_cost, kept_cost + cost)
        flipped_cost += _PER_SECOND / rate
    state = flipped_cost < kept_cost
    for frame, origins in zip(frames[::-1], [*origins_by_frame[::-1], (False, False)], strict=True):
        flipped[frame], state = state, origins[state]
    return flipped


def _mean_distance(first: Array, second: Array) -> Array:
    """(F,), and NaN where two frames share no point."""
    distances = np.linalg.norm(first - second, axis=2)
    counts = np.isfinite(distances).sum(1)
    return np.where(counts > 0, np.nansum(distances, 1) / counts.clip(min=1), np.nan)
