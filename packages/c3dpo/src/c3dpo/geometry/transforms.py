"""Rotations, projections, and statistics of the visible points.

These keep their inputs' precision under autocast, because the losses resolve errors of 0.01, which is about the
precision of bf16.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.nn import float32

_EPSILON = 1e-4  # the original's; its weights are fitted to the slightly shrunken rotations that this gives
_TINY_ANGLE = 1e-6


def transform(matrices: Tensor, points: Tensor) -> Tensor:
    """Each sample's matrix (B, C, C) applied to its points (B, C, N)."""
    with float32(points.device):
        return matrices @ points


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean (B, C, 1) of the values (B, C, N) that the mask (B, N) marks; 0 where it marks none."""
    mask = mask[:, None]
    return torch.where(mask, values, 0).sum(-1, keepdim=True) / mask.sum(-1, keepdim=True).clamp(min=1)


def radius(points: Tensor, mask: Tensor) -> Tensor:
    """The root mean square distance (B, 1, 1) of the marked points from their centroid."""
    return masked_mean((points - masked_mean(points, mask)).square(), mask).sum(1, keepdim=True).sqrt()


def scaled_like(like: Tensor, points: Tensor, mask: Tensor) -> Tensor:
    """Scales and shifts points (B, 3, N), so that the masked ones have the 2D radius and the centroid of `like`.

    If `like` is (B, 2, N), their mean depth becomes 0.
    """
    scale = radius(like[:, :2], mask) / radius(points[:, :2], mask).clamp(min=1e-12)
    centroid = F.pad(masked_mean(like, mask), (0, 0, 0, 3 - like.shape[1]))
    return (points - masked_mean(points, mask)) * scale + centroid


def to_calibrated(pixels: Tensor, intrinsics: Tensor) -> Tensor:
    """Pixels (B, 2, N) on the plane z = 1 of cameras (B, 4), each fx, fy, cx and cy."""
    return (pixels - intrinsics[:, 2:, None]) / intrinsics[:, :2, None]


def to_pixels(calibrated: Tensor, intrinsics: Tensor) -> Tensor:
    return calibrated * intrinsics[:, :2, None] + intrinsics[:, 2:, None]


def rays(calibrated: Tensor) -> Tensor:
    """Points (B, 2, N) on the plane z = 1, as (B, 3, N)."""
    return torch.cat([calibrated, torch.ones_like(calibrated[:, :1])], 1)


def unproject(points: Tensor, intrinsics: Tensor) -> Tensor:
    """Pixels with a depth (B, 3, N) as points in the camera's axes."""
    return rays(to_calibrated(points[:, :2], intrinsics)) * points[:, 2:]


def exponential_map(vectors: Tensor) -> Tensor:
    """Rotation vectors (B, 3) to matrices (B, 3, 3)."""
    squared = vectors.square().sum(-1)[:, None, None]
    angle = squared.clamp(min=_TINY_ANGLE**2).sqrt()
    # With the epsilon this factor vanishes at 0, and so would the gradient. Its true limit is 1.
    linear = torch.where(squared > _TINY_ANGLE**2, angle.sin() / (angle + _EPSILON), 1)
    return _rodrigues(vectors, linear, (1 - angle.cos()) / (angle + _EPSILON).square())


def from_two_axes(axes: Tensor) -> Tensor:
    """Two vectors (B, 6) to the rotations (B, 3, 3) whose first columns they span, by Gram-Schmidt.

    A rotation vector is discontinuous somewhere within 360 degrees. Networks avoid that point by rotating only half way
    and back, and compensate with a shape that is stretched in depth.
    """
    first, second = F.normalize(axes[:, :3], dim=1), axes[:, 3:]
    second = F.normalize(second - (first * second).sum(1, keepdim=True) * first, dim=1)
    third = first.roll(-1, 1) * second.roll(1, 1) - first.roll(1, 1) * second.roll(-1, 1)  # their cross product
    return torch.stack([first, second, third], -1)


def rotation_onto_z(directions: Tensor) -> Tensor:
    """The smallest rotations (B, 3, 3) that map unit vectors (B, 3) with positive z onto the z axis."""
    x, y, z = directions.unbind(-1)
    return _rodrigues(torch.stack([y, -x, torch.zeros_like(z)], -1), 1.0, 1 / (1 + z[:, None, None]))


def _rodrigues(axes: Tensor, linear: Tensor | float, quadratic: Tensor) -> Tensor:
    x, y, z = axes.unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).view(-1, 3, 3)
    with float32(axes.device):
        return torch.eye(3, dtype=axes.dtype, device=axes.device) + linear * cross + quadratic * (cross @ cross)


def random_z_rotations(count: int, angle: float, like: Tensor) -> Tensor:
    """Rotations (count, 3, 3) about the z axis, uniform within `angle` either way."""
    angles = like.new_empty(count).uniform_(-angle, angle)
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], -1).view(-1, 3, 3)


def random_rotations(count: int, angle: float, like: Tensor) -> Tensor:
    """Rotations (count, 3, 3) about uniform axes by uniform angles. Even at pi, that favours small rotations."""
    axes = F.normalize(like.new_empty(count, 3).normal_(), dim=-1)
    return exponential_map(axes * like.new_empty(count, 1).uniform_(0, angle))
