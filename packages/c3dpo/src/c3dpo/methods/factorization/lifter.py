"""The module that lifts 2D keypoints to 3D: normalisation, factorisation and projection."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c3dpo.geometry.normalization import Normalization
from c3dpo.geometry.transforms import masked_mean, transform
from c3dpo.methods.factorization.network import Basis, Factorizer, Factors
from c3dpo.spec import ModelSpec

MIN_DISTANCE = 0.1  # the smallest depth of a point, as a fraction of its sample's distance


@dataclass(frozen=True)
class Estimate:
    """The predicted points of a batch, in normalised units."""

    norm: Normalization
    projected: Tensor
    """(B, 2, N)"""
    depth: Tensor
    """(B, 1, N)"""

    def restored(self) -> Tensor:
        """The projected points with their depth (B, 3, N), in the input's units."""
        return self.norm.restore(self.projected, self.depth)


@dataclass(frozen=True)
class Reconstruction(Estimate):
    """An estimate by factorisation, with its shape and camera."""

    factors: Factors
    shape: Tensor
    """(B, 3, N), in the canonical orientation."""
    posed: Tensor
    """(B, 3, N), in the camera's axes."""


class Lifter(nn.Module):
    """The network that prediction runs and `export` writes."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.normalize, self.camera = spec.normalize, spec.camera
        self.mirror = spec.mirror  # whether the depth of the results is negated
        self.factorizer = Factorizer(spec.points, spec.network, spec.camera)
        self.basis = Basis(spec.network.basis, 3 * spec.points, spec.network.init_std)
        # A shape and its mirror image differ only by perspective, and training cannot get from one to the other.
        # So perspective has a learned factor that starts at 0, and tends to 1 for the shape or -1 for its mirror image.
        self.handedness = nn.Parameter(torch.zeros(())) if spec.camera.projection == "perspective" else None

    def forward(
        self, points: Tensor, visible: Tensor, intrinsics: Tensor | None = None, reproject: bool = False
    ) -> Tensor:
        """Points (B, N, 2) to (B, N, 3), in the input's units. `intrinsics` (B, 4) are fx, fy, cx and cy.

        With `reproject`, visible points also get their predicted x and y instead of the input's.
        """
        estimate = self.estimate(points.mT, visible, intrinsics)
        found = estimate.restored() if reproject else self.complete(estimate, points.mT, visible)
        return (torch.cat([found[:, :2], -found[:, 2:]], 1) if self.mirror else found).mT

    def estimate(self, points: Tensor, shown: Tensor, intrinsics: Tensor | None = None) -> Estimate:
        return self.reconstruct(points, shown, intrinsics)

    def reconstruct(
        self,
        points: Tensor,
        shown: Tensor,
        intrinsics: Tensor | None = None,
        in_plane: Tensor | None = None,
        twin_in_plane: Tensor | None = None,
    ) -> Reconstruction:
        """Factorises points (B, 2, N), after two optional rotations (B, 3, 3) about z.

        The network sees the points rotated by `in_plane`, which is undone in the result. `twin_in_plane` rotates them
        further, to give the second view for equivariance.
        """
        norm = Normalization.fit(self.normalize, self.camera.projection, points, shown, intrinsics)
        normalized = norm.normalize(points, shown)
        view = normalized if in_plane is None else transform(in_plane[:, :2, :2], normalized)
        twin = None if twin_in_plane is None else transform(twin_in_plane[:, :2, :2], view)
        factors: Factors = self.factorizer(view, shown, twin)

        shape = self.basis(factors.coefficients)
        if self.normalize.center == "root":
            shape = shape - shape[..., self.normalize.root, None]
        posed = transform(factors.rotation, shape if factors.scale is None else factors.scale * shape)
        if factors.translation is not None:
            posed = posed + factors.translation
        if self.camera.depth_offset:
            posed = torch.cat([posed[:, :2], posed[:, 2:] + self.camera.depth_offset], 1)
        if in_plane is not None:
            posed = transform(in_plane.mT, posed)
        posed, projected, depth = self._project(posed, normalized, shown, norm.unit)
        return Reconstruction(norm, projected, depth, factors, shape, posed)

    def complete(self, estimate: Estimate, points: Tensor, visible: Tensor) -> Tensor:
        """The result (B, 3, N). Visible points keep their positions, and only gain a depth."""
        if not self.camera.keep_visible:
            return estimate.restored()
        norm, projected = estimate.norm, estimate.projected
        if norm.aim is not None:  # a depth then belongs to its own ray
            projected = torch.where(visible[:, None], norm.normalize(points, visible), projected)
        restored = norm.restore(projected, estimate.depth)
        return torch.cat([torch.where(visible[:, None], points, restored[:, :2]), restored[:, 2:]], 1)

    def _project(self, posed: Tensor, seen: Tensor, shown: Tensor, unit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the shape in its final position, its projection and its depth."""
        camera = self.camera
        if self.handedness is not None:
            # In normalised units the sample is 1 / unit away: the smaller it looks, the weaker its perspective.
            posed = posed - masked_mean(posed, shown)
            image = posed[:, :2] / (1 + self.handedness * unit * posed[:, 2:]).clamp(min=MIN_DISTANCE)
            depth = (1 + torch.where(self.handedness < 0, -unit, unit) * posed[:, 2:]).clamp(min=MIN_DISTANCE) / unit
            return posed, image + masked_mean(seen - image, shown), depth
        if camera.projection == "original_perspective":
            depth = posed[:, 2:].clamp(min=camera.min_depth) if camera.min_depth > 0 else posed[:, 2:]
            return posed, posed[:, :2] / depth, depth
        if camera.fit_translation or self.normalize.center == "root":
            shift = masked_mean(seen - posed[:, :2], shown)
            if not camera.fit_translation:  # only samples with a hidden root need the shift
                shift = torch.where(shown[:, self.normalize.root, None, None], 0, shift)
            posed = posed + F.pad(shift, (0, 0, 0, 1))
        return posed, posed[:, :2], posed[:, 2:]
