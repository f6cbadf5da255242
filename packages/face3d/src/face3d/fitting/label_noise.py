"""The noise model of a label: its expected distance from the face model's landmark, in each direction."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from face3d.geometry.landmarks import BROWS, COUNT, EYES, JAW

# Labellers agree on where an edge runs far better than on how to space points along it.
# Each row has landmarks, the two that give their edge's direction, and deviations across and along it in decimetres.
_EDGES = (
    *(([number], (max(number - 1, 0), min(number + 1, JAW[-1])), 0.025, 0.1) for number in JAW),
    (BROWS, (17, 26), 0.013, 0.014),
    (range(27, 31), (27, 30), 0.012, 0.022),
    (range(31, 36), (31, 35), 0.018, 0.018),
    (EYES, (36, 45), 0.01, 0.011),
    (range(48, 60), (48, 54), 0.012, 0.015),
    (range(60, 68), (48, 54), 0.011, 0.04),
)
_ENDS = np.array([ends for numbers, ends, _, _ in _EDGES for _ in numbers])
_DEVIATIONS = np.array([(across, along) for numbers, _, across, along in _EDGES for _ in numbers])
assert len(_ENDS) == COUNT


def edge_axes(landmarks: Tensor) -> Tensor:
    """(B, 68, 2, 2): unit vectors across and along each landmark's edge. Across the jaw, they point out of the face."""
    along = F.normalize(landmarks[:, _ENDS[:, 1]] - landmarks[:, _ENDS[:, 0]], dim=2)
    return torch.stack([along.flip(2) * along.new_tensor([-1, 1]), along], dim=2)


def whitening(landmarks: Tensor, scale: float, deviations: Tensor | None) -> Tensor:
    """Matrices (B, 68, 2, 2) that map each landmark's offset to two independent errors of deviation 1.

    `scale` is in pixels per decimetre. `deviations` (B, 68), in pixels, are added to those of a good label.
    """
    sigmas = scale * landmarks.new_tensor(_DEVIATIONS)
    if deviations is not None:
        sigmas = sigmas.hypot(deviations.to(sigmas)[..., None])
    return edge_axes(landmarks) / sigmas[..., None]
