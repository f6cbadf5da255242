"""Measures where a data set's labels put each landmark on the face model.

Labels and a mesh never quite agree on that. Without a correction, a fit absorbs the bias by giving everybody the same
odd brows and lips. The mean over many people separates the bias from their individual shapes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from face3d.config import Jaw
from face3d.fitting.geometry import GeometryFitter
from face3d.geometry.landmarks import COUNT, JAW, MIRRORED
from face3d.rendering.geometry import rotation_matrices
from face3d.rendering.scene import Scene

_ROUNDS = 4
_PRIOR_FACES = (4.0, 4.0, 8.0)  # along x, y and z: the weight of the prior of no offset, in faces


def landmark_offsets(scene: Scene, labels: Tensor, jaw: Jaw) -> Tensor:
    """(68, 3), in decimetres from the model's own landmarks, for `labels` (B, 68, 2) in aligned crops."""
    offsets, start = torch.zeros(COUNT, 3), None
    [along_jaw] = torch.gradient(torch.tensor(scene.model.mean_shape[scene.model.landmarks[: JAW.stop]]), dim=0)
    along_jaw = F.normalize(along_jaw, dim=1)
    for _ in range(_ROUNDS):
        fit = GeometryFitter(scene, offsets)(labels, jaw, identity="fixed", start=start)
        start = fit.coefficients
        views = rotation_matrices(start.angle)[:, :2]
        residuals = (labels - fit.landmarks) * torch.tensor([1, -1]) / scene.camera.face_scale
        precision = (views.mT @ views).sum(dim=0) + torch.tensor(_PRIOR_FACES).diag()
        offsets = offsets + (residuals @ views).sum(dim=0) @ precision.inverse()
        offsets = (offsets + offsets[MIRRORED] * torch.tensor([-1, 1, 1])) / 2
        # The outline must stay on the skin, or every mesh would be narrower or wider than its face.
        offsets[: JAW.stop] = along_jaw * (offsets[: JAW.stop] * along_jaw).sum(dim=1, keepdim=True)
    return offsets.round(decimals=4)  # so that a resumed run gets the same offsets on any number of threads
