"""Procrustes alignment of many shapes at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from c3dpo.geometry.transforms import masked_mean, radius

_NEWTON_STEPS = 7
_TINY = 1e-12


def standardized(shapes: Tensor, mask: Tensor) -> Tensor:
    """Centres shapes (S, 3, N) and scales them to a radius of 1. Points outside the mask (S, N) become 0."""
    scaled = (shapes - masked_mean(shapes, mask)) / radius(shapes, mask).clamp(min=_TINY)
    return torch.where(mask[:, None], scaled, 0)


class Alignment(NamedTuple):
    aligned: Tensor
    """(S, 3, N)"""
    matrices: Tensor
    """(S, 3, 3)"""
    signs: Tensor
    """(S,): -1 where the alignment needed a reflection, and otherwise 1."""
    misfits: Tensor
    """(S,): the remaining distance, divided by the target's radius."""


def align(sources: Tensor, targets: Tensor, weights: Tensor) -> Alignment:
    """Moves, scales, and rotates or reflects shapes (S, 3, N) onto others, with point weights (S, 1, N)."""
    weights = weights / weights.sum(2, keepdim=True)
    centroids = (weights * targets).sum(2, keepdim=True)
    sources, targets = sources - (weights * sources).sum(2, keepdim=True), targets - centroids

    def size(shapes: Tensor) -> Tensor:
        return ((weights * shapes.square()).sum((1, 2), keepdim=True) + _TINY).sqrt()

    matrices, signs = nearest_orthogonal((weights * targets) @ sources.mT)
    radii = size(targets)
    aligned = (matrices * radii / size(sources)) @ sources
    return Alignment(aligned + centroids, matrices, signs, (size(aligned - targets) / radii).flatten())


def nearest_rotations(covariances: Tensor) -> Tensor:
    """The rotations (S, 3, 3) that best map centred shapes `source` onto `target`, from `target @ source.mT`."""
    u, _, vh = torch.linalg.svd(covariances)
    u[..., 2] *= torch.linalg.det(u @ vh).sign()[..., None]
    rotations: Tensor = u @ vh
    return rotations


def nearest_orthogonal(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """As `nearest_rotations`, but with a reflection where that fits better. Also gives the determinants (S,), 1 or -1.

    This is the polar decomposition by Higham's scaled Newton iteration, which is many times faster than an SVD.
    """
    # With the samples last, every operation runs over long rows.
    matrices = (covariances + 1e-6 * torch.eye(3)).permute(1, 2, 0).contiguous()
    for _ in range(_NEWTON_STEPS):
        after, last = matrices.roll(-1, 0), matrices.roll(1, 0)
        cofactors = after.roll(-1, 1) * last.roll(1, 1) - after.roll(1, 1) * last.roll(-1, 1)
        signs = torch.where((matrices[0] * cofactors[0]).sum(0) < 0, -1.0, 1.0)
        matrices = _of_unit_norm(matrices) + signs * _of_unit_norm(cofactors)
    return 3**0.5 * _of_unit_norm(matrices).permute(2, 0, 1), signs


def _of_unit_norm(matrices: Tensor) -> Tensor:
    return matrices * (matrices.square().sum((0, 1)) + _TINY**2).rsqrt()
