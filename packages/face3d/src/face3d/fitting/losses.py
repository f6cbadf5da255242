"""The losses of Deng et al. (2019) that both training and refinement use."""

import torch
from torch import Tensor

from accelvision_common.api import Mean
from face3d.config import LossConfig
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.scene import Mesh, Render, Scene


def fitting_losses(
    weights: LossConfig, scene: Scene, mesh: Mesh, render: Render, images: Tensor, attention: Tensor
) -> tuple[Mean, dict[str, Tensor]]:
    """The weighted terms that need no labels and no other network: the photometric loss, and the three priors."""
    mask = render.inner_mask if weights.inner_face else render.mask
    photometric = photometric_loss(render.image, images, attention * mask)
    return Mean(weights.color * photometric.total, photometric.weight), {
        "reg": weights.reg * coefficient_prior(mesh.coefficients, weights),
        "gamma": weights.gamma * lighting_prior(mesh.coefficients.gamma),
        "reflc": weights.reflc * reflectance_prior(mesh.albedo.index_select(2, scene.skin_vertices)),
    }


def photometric_loss(renders: Tensor, images: Tensor, mask: Tensor) -> Mean:
    """The distance in RGB between images (B, 3, H, W), over a soft mask (B, 1, H, W) of the whole batch."""
    distance = ((renders - images).square().sum(dim=1, keepdim=True) + 1e-6).sqrt()
    return Mean((distance * mask).sum(), mask.sum())


def landmark_loss(predicted: Tensor, labels: Tensor, emphasis: float) -> Tensor:
    """The squared distance between points (B, 68, 2), where the nose's ridge and the inner lips count more."""
    squares = (predicted - labels).square().sum(dim=2)
    emphasised = squares[:, 28:31].sum() + squares[:, 60:].sum()
    return (squares.sum() + (emphasis - 1) * emphasised) / squares.numel()


def coefficient_prior(coefficients: Coefficients, weights: LossConfig) -> Tensor:
    identity, expression, albedo = (part.square().sum(dim=1) for part in coefficients[:3])
    return (weights.reg_id * identity + weights.reg_exp * expression + weights.reg_tex * albedo).mean()


def lighting_prior(gamma: Tensor) -> Tensor:
    """How much the light (B, 27) differs between the three colours."""
    return _deviations(gamma.reshape(-1, 3, 9), dim=1).square().mean()


def reflectance_prior(skin_albedo: Tensor) -> Tensor:
    """The variance of the albedo (B, 3, S) over each face's skin, summed over the colours."""
    batch, _, vertices = skin_albedo.shape
    return _deviations(skin_albedo, dim=2).square().sum() / max(batch * vertices, 1)


def _deviations(values: Tensor, dim: int) -> Tensor:
    return values - torch.mean(values, dim=dim, keepdim=True)
