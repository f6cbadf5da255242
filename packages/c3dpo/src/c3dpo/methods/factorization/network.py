"""The factorisation network (phi in the paper) and the canonicalisation network (psi)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c3dpo.config import CameraConfig
from c3dpo.geometry.transforms import exponential_map, from_two_axes
from c3dpo.methods.factorization.config import CanonicalConfig, NetworkConfig
from c3dpo.methods.factorization.layers import Head, Trunk


class Factors(NamedTuple):
    coefficients: Tensor
    """(B, D), of the shape basis."""
    rotation: Tensor
    """(B, 3, 3)"""
    translation: Tensor | None
    """(B, 3, 1)"""
    scale: Tensor | None
    """(B, 1, 1)"""


class Basis(Head):
    """Coefficients (B, D) to shapes (B, 3, N). The bias is the mean shape."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.unflatten(super().forward(input), 1, (3, -1))


class Factorizer(nn.Module):
    def __init__(self, points: int, network: NetworkConfig, camera: CameraConfig) -> None:
        super().__init__()
        width, std = network.width, network.init_std
        self.trunk = Trunk(3 * points, width, network.blocks)
        self.coefficients = Head(width, network.basis, std)
        is_vector = network.rotation == "vector"
        self._to_matrix: Callable[[Tensor], Tensor] = exponential_map if is_vector else from_two_axes
        self.rotation = Head(width, 3 if is_vector else 6, std)
        self.translation = Head(width, 3, std) if camera.translation else None
        self.scale = Head(width, 3, std) if camera.scale else None  # as in the original, two outputs are unused
        self._flat, self._separate = camera.flat_translation, network.separate_views

    def forward(self, points: Tensor, shown: Tensor, twin: Tensor | None = None) -> Factors:
        """From normalised points (B, 2, N), which are 0 where not shown.

        `twin` is the same view rotated in the image plane. The shape is then read from it, and the camera from
        `points`, so that the two fit together only if the shape does not depend on that rotation.
        """
        flags = shown[:, None].to(points.dtype)
        views = [torch.cat([view, flags], 1).flatten(1) for view in (points, twin) if view is not None]
        if self._separate or twin is None:  # the ONNX exporter fails on a split into one chunk
            features = [self.trunk(view) for view in views]
        else:
            features = self.trunk(torch.cat(views)).chunk(len(views))
        camera_features, shape_features = features[0], features[-1]

        translation = scale = None
        if self.translation is not None:
            translation = self.translation(camera_features)[..., None]
            translation = F.pad(translation[:, :2], (0, 0, 0, 1)) if self._flat else translation
        if self.scale is not None:
            scale = F.softplus(self.scale(camera_features)[:, :1, None])
        coefficients = self.coefficients(shape_features)
        return Factors(coefficients, self._to_matrix(self.rotation(camera_features)), translation, scale)


class Canonicalizer(nn.Module):
    """Shapes (B, 3, N) in any orientation to the coefficients (B, D) of the same shapes in the canonical one."""

    def __init__(self, points: int, network: NetworkConfig, canonical: CanonicalConfig) -> None:
        super().__init__()
        self.trunk = Trunk(3 * points, canonical.width, canonical.blocks)
        self.coefficients = Head(canonical.width, network.basis, network.init_std)

    def forward(self, shapes: Tensor) -> Tensor:
        coefficients: Tensor = self.coefficients(self.trunk(shapes.flatten(1)))
        return coefficients
