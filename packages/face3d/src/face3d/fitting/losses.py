"""The six losses of Deng et al. (2019) and one more, and those of the landmark network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.training.task import Mean
from face3d.config import LossConfig
from face3d.geometry.landmarks import COUNT, JAW
from face3d.methods.landmarks.network import STRIDE, Votes
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.scene import Mesh, Render, Scene

LANDMARK_LOSSES = ("lm", "heatmap", "votes", "uncertainty")
"""Those of `vote_losses` that are means over the faces."""

_HEATMAP_SPREAD = 0.6 * STRIDE  # pixels
_HEATMAP_WEIGHT, _VOTES_WEIGHT, _UNCERTAINTY_WEIGHT, _FACE_WEIGHT = 0.25, 0.5, 0.1, 0.3
_JAW_WEIGHT = 0.5  # its labels are the least certain


def fitting_losses(
    weights: LossConfig, scene: Scene, mesh: Mesh, render: Render, photos: Tensor, attention: Tensor
) -> tuple[Mean, dict[str, Tensor]]:
    """The weighted terms that need no labels and no other network: the photometric loss, and the three priors."""
    photometric = photometric_loss(
        render.image, photos, attention * (render.inner_mask if weights.inner_face else render.mask)
    )
    return Mean(weights.color * photometric.total, photometric.weight), {
        "reg": weights.reg * coefficient_prior(mesh.coefficients, weights),
        "gamma": weights.gamma * lighting_prior(mesh.coefficients.gamma),
        "reflc": weights.reflc * reflectance_prior(mesh.albedo.index_select(2, scene.skin_vertices)),
    }


def photometric_loss(renders: Tensor, photos: Tensor, mask: Tensor) -> Mean:
    """The distance in RGB between images (B, 3, H, W), over a soft mask (B, 1, H, W) of the whole batch."""
    distance = ((renders - photos).square().sum(dim=1, keepdim=True) + 1e-6).sqrt()
    return Mean((distance * mask).sum(), mask.sum())


def identity_loss(first: Tensor, second: Tensor) -> Tensor:
    """The cosine distance between unit embeddings (B, D)."""
    return 1 - (first * second).sum(dim=1).mean()


def landmark_loss(predicted: Tensor, labels: Tensor, emphasis: float) -> Tensor:
    """The squared distance between points (B, 68, 2), where the nose's ridge and the inner lips count more."""
    squares = (predicted - labels).square().sum(dim=2)
    emphasised = squares[:, 28:31].sum() + squares[:, 60:].sum()
    return (squares.sum() + (emphasis - 1) * emphasised) / squares.numel()


def coefficient_prior(coefficients: Coefficients, weights: LossConfig) -> Tensor:
    identity, expression, albedo = (part.square().sum(dim=1) for part in coefficients[:3])
    return (weights.reg_id * identity + weights.reg_exp * expression + weights.reg_tex * albedo).mean()


def centring_prior(identities: Tensor) -> Tensor:
    """The squared mean of a batch's identities (B, K).

    Labellers and a mesh never quite agree on where a landmark is. Left alone, the network makes up the difference by
    giving everybody the same odd nose and chin. A stronger prior on each face would cost the likeness as well.
    """
    return identities.mean(dim=0).square().sum()


def lighting_prior(gamma: Tensor) -> Tensor:
    """How much the light (B, 27) differs between the three colours."""
    return _deviations(gamma.reshape(-1, 3, 9), dim=1).square().mean()


def reflectance_prior(skin_albedo: Tensor) -> Tensor:
    """The variance of the albedo (B, 3, S) over each face's skin, summed over the colours."""
    batch, _, vertices = skin_albedo.shape
    return _deviations(skin_albedo, dim=2).square().sum() / max(batch * vertices, 1)


def _deviations(values: Tensor, dim: int) -> Tensor:
    return values - torch.mean(values, dim=dim, keepdim=True)


def vote_losses(votes: Votes, cells: Tensor, labels: Tensor, is_face: Tensor) -> dict[str, Tensor | Mean]:
    """Of the landmark network, whose `cells` are (2, cells). `labels` (B, 68, 2) count where `is_face` (B,)."""
    targets = (-(cells - labels[..., None]).square().sum(dim=2) / (2 * _HEATMAP_SPREAD**2)).softmax(dim=2)
    distances = _length(votes.landmarks - labels)
    by_landmark = {
        "lm": distances / STRIDE,
        "heatmap": -_HEATMAP_WEIGHT * (targets * votes.log_weights).sum(dim=2),
        "votes": _VOTES_WEIGHT * (targets * _length(votes.positions - labels[..., None])).sum(dim=2) / STRIDE,
        # Least where the expected error is the mean of the true ones.
        "uncertainty": _UNCERTAINTY_WEIGHT * (votes.errors.log() + distances.detach() / votes.errors),
    }
    weights = is_face[:, None] * torch.where(torch.arange(COUNT, device=labels.device) < JAW.stop, _JAW_WEIGHT, 1.0)
    means = {name: Mean((loss * weights).sum() / COUNT, is_face.sum()) for name, loss in by_landmark.items()}
    return {**means, "face": _FACE_WEIGHT * F.binary_cross_entropy_with_logits(votes.face_logits, is_face.float())}


def _length(offsets: Tensor) -> Tensor:
    """Of x and y along the third axis, in pixels. It is rounded off at 0, where it would have no gradient."""
    return (offsets.square().sum(dim=2) + 0.01).sqrt()
