"""The normalisation of a sample: from the input's units to the network's, and back."""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from c3dpo.config import NormalizeConfig, Projection
from c3dpo.geometry.transforms import masked_mean, radius, rays, rotation_onto_z, to_calibrated, to_pixels, transform

_MIN_RADIUS = 1e-9


@dataclass(frozen=True)
class Normalization:
    """Up to three steps: from pixels to rays, a rotation of the camera towards the sample, and a shift and scale."""

    origin: Tensor
    """(B, 2, 1)"""
    unit: Tensor
    """(B, 1, 1): the length that becomes 1."""
    intrinsics: Tensor | None = None
    """(B, 4), under perspective."""
    aim: Tensor | None = None
    """(B, 3, 3): the camera's rotation. Unlike a shift, it centres a perspective image without distorting the shape."""

    @classmethod
    def fit(
        cls, rule: NormalizeConfig, projection: Projection, points: Tensor, shown: Tensor, intrinsics: Tensor | None
    ) -> Self:
        """Fits the normalisation to the points (B, 2, N) that are `shown`."""
        origin = torch.zeros_like(points[..., :1])
        norm = cls(origin, torch.ones_like(origin[:, :1]), None if projection == "orthographic" else intrinsics)
        if projection == "perspective":
            towards = rays(_center(rule, norm._flatten(points), shown))[..., 0]
            norm = replace(norm, aim=rotation_onto_z(F.normalize(towards, dim=-1)))
        flat = norm._flatten(points)
        if rule.scale == "sample":
            unit = radius(flat, shown).clamp(min=_MIN_RADIUS) / rule.radius
        else:
            unit = norm.unit / rule.rescale
        return replace(norm, origin=_center(rule, flat, shown), unit=unit)

    def normalize(self, points: Tensor, known: Tensor) -> Tensor:
        """Normalises points (B, 2, N). Those that are not `known` become 0, even if they were NaN."""
        return torch.where(known[:, None], (self._flatten(points) - self.origin) / self.unit, 0)

    def restore(self, points: Tensor, depth: Tensor) -> Tensor:
        """Normalised points (B, 2, N) and depths (B, 1, N) in the input's units, as (B, 3, N)."""
        flat, depth = points * self.unit + self.origin, depth * self.unit
        if self.intrinsics is None:
            return torch.cat([flat, depth], 1)
        if self.aim is not None:
            # Size and distance cannot be told apart. At one focal length away, a unit of depth is a pixel.
            distance = self.intrinsics[:, :2].mean(1)[:, None, None]
            rotated_back = transform(self.aim.mT, rays(flat))
            flat, depth = rotated_back[:, :2] / rotated_back[:, 2:], rotated_back[:, 2:] * depth * distance
        return torch.cat([to_pixels(flat, self.intrinsics), depth], 1)

    def _flatten(self, points: Tensor) -> Tensor:
        """Projects pixels onto the image plane of the camera that the network assumes."""
        if self.intrinsics is not None:
            points = to_calibrated(points, self.intrinsics)
        if self.aim is None:
            return points
        rotated = transform(self.aim, rays(points))
        return rotated[:, :2] / rotated[:, 2:]


def _center(rule: NormalizeConfig, points: Tensor, shown: Tensor) -> Tensor:
    centroid = masked_mean(points, shown)
    if rule.center == "mean":
        return centroid
    return torch.where(shown[:, rule.root, None, None], points[..., rule.root, None], centroid)
