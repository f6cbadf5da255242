"""The losses of the landmark network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.api import Mean
from face3d.geometry.landmarks import COUNT, JAW
from face3d.methods.landmarks.network import STRIDE, Votes

LANDMARK_LOSSES = ("lm", "heatmap", "votes", "uncertainty")
"""The losses that are averaged over only the crops with a face."""

_HEATMAP_SPREAD = 0.6 * STRIDE  # pixels
_HEATMAP_WEIGHT, _VOTES_WEIGHT, _UNCERTAINTY_WEIGHT, _FACE_WEIGHT = 0.25, 0.5, 0.1, 0.3
_JAW_WEIGHT = 0.5  # its labels are the least certain


def vote_losses(votes: Votes, cells: Tensor, labels: Tensor, is_face: Tensor) -> dict[str, Tensor | Mean]:
    """`cells` (2, cells) are the heatmap's cell centres. `labels` (B, 68, 2) count only where `is_face` (B,) is set."""
    targets = (-(cells - labels[..., None]).square().sum(dim=2) / (2 * _HEATMAP_SPREAD**2)).softmax(dim=2)
    distances = _length(votes.landmarks - labels)
    by_landmark = {
        "lm": distances / STRIDE,
        "heatmap": -_HEATMAP_WEIGHT * (targets * votes.log_weights).sum(dim=2),
        "votes": _VOTES_WEIGHT * (targets * _length(votes.positions - labels[..., None])).sum(dim=2) / STRIDE,
        # This is smallest when the expected error equals the mean true error.
        "uncertainty": _UNCERTAINTY_WEIGHT * (votes.errors.log() + distances.detach() / votes.errors),
    }
    weights = is_face[:, None] * torch.where(torch.arange(COUNT, device=labels.device) < JAW.stop, _JAW_WEIGHT, 1.0)
    means = {name: Mean((loss * weights).sum() / COUNT, is_face.sum()) for name, loss in by_landmark.items()}
    return {**means, "face": _FACE_WEIGHT * F.binary_cross_entropy_with_logits(votes.face_logits, is_face.float())}


def _length(offsets: Tensor) -> Tensor:
    """The length of x and y along the third axis, in pixels. It is smoothed at 0, where it has no gradient."""
    return (offsets.square().sum(dim=2) + 0.01).sqrt()
