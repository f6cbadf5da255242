"""Defaults for a face model that has only geometry. `shape` is (N, 3), and `marks` are its landmarks (68, 3)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from face3d.geometry.landmarks import BROWS, EYES, JAW, MOUTH

SKIN = np.array([190.0, 145.0, 125.0])
TONE, REDNESS, YELLOWNESS = np.array([[35.0, 33.0, 30.0], [7.0, -4.0, -3.0], [3.0, 3.0, -7.0]])
# Each feature's landmarks, its reach in decimetres, and its usual difference from the skin's colour.
_FEATURES = (
    (BROWS, 0.06, (-70.0, -58.0, -50.0)),
    (EYES, 0.04, (-65.0, -45.0, -35.0)),
    (MOUTH, 0.04, (-10.0, -35.0, -25.0)),
    (JAW[4:13], 0.25, (0.0, 0.0, 0.0)),
    (range(27, 36), 0.12, (0.0, 0.0, 0.0)),
)


def generic_albedo(shape: NDArray[Any], marks: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A mean (N, 3) with soft brows, eyes and lips, and smooth modes (N, 3, K) of the skin and of each feature."""
    mean = np.tile(SKIN, (len(shape), 1))
    modes = [np.tile(colour, (len(shape), 1)) for colour in (TONE, REDNESS, YELLOWNESS)]
    for indices, reach, difference in _FEATURES:
        weight = np.exp(-((_distance(shape, marks, indices) / reach) ** 2))[:, None]
        mean += weight * difference
        modes += [weight * TONE / 2, weight * REDNESS]
    return mean.astype(np.float32), np.stack(modes, axis=2).astype(np.float32)


def skin_vertices(shape: NDArray[Any], marks: NDArray[Any]) -> NDArray[np.bool_]:
    """The cheeks, the nose and the lower forehead: above any beard, and clear of brows, eyes and lips."""
    clear = _distance(shape, marks, [*BROWS, *EYES, *MOUTH]) > 0.13
    central = _distance(shape, marks, range(27, 31)) < 0.55
    return np.asarray(clear & central & (shape[:, 1] > marks[33, 1]))


def _distance(shape: NDArray[Any], marks: NDArray[Any], indices: Sequence[int]) -> NDArray[np.float64]:
    from scipy.spatial.distance import cdist  # slow to import, and a stored face model needs no defaults

    return np.asarray(cdist(shape, marks[list(indices)]).min(axis=1), np.float64)
