"""A network that predicts each point's depth directly, with no shape basis and no camera."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.nn import float32
from c3dpo.config import Bones
from c3dpo.geometry.bones import has_bones, incidence_matrix
from c3dpo.geometry.normalization import Normalization
from c3dpo.methods.factorization.layers import Head
from c3dpo.methods.factorization.lifter import MIN_DISTANCE, Estimate, Lifter
from c3dpo.methods.regressor.config import RegressorConfig
from c3dpo.spec import ModelSpec

_SHORT = 0.02  # of the radius: a bone that looks shorter than this has no clear direction


class Regressor(nn.Module):
    """Normalised points (B, 2, N), which are 0 where not shown, to all points with their depth (B, 3, N)."""

    incidence: Tensor
    opposites: Tensor

    def __init__(self, points: int, bones: Bones, opposites: Sequence[int], config: RegressorConfig) -> None:
        super().__init__()
        self.register_buffer("incidence", incidence_matrix(bones, points), persistent=False)
        self.register_buffer("opposites", torch.tensor(opposites, dtype=torch.long), persistent=False)
        self.stem = nn.Linear(3 * points + 3 * len(bones), config.width)
        self.blocks = nn.Sequential(*(_GatedBlock(config.width) for _ in range(config.blocks)))
        self.head = Head(config.width, 3 * points, std=1e-3)

    def forward(self, points: Tensor, shown: Tensor) -> Tensor:
        """In eval mode, a symmetric body's result is the mean over the view and its mirror image."""
        if self.training or not len(self.opposites):
            return self._regress(points, shown)
        both = self._regress(torch.cat([points, self._mirrored(points)]), torch.cat([shown, shown[:, self.opposites]]))
        both = both.view(2, -1, *both.shape[1:])
        return (both[0] + self._mirrored(both[1])) / 2

    def _mirrored(self, points: Tensor) -> Tensor:
        return torch.cat([-points[:, :1], points[:, 1:]], 1)[..., self.opposites]

    def _regress(self, points: Tensor, shown: Tensor) -> Tensor:
        # How short a bone looks is the main cue to depth, so the network gets that as a feature.
        flags = shown[:, None].to(points.dtype)
        with float32(points.device):
            bones = (points @ self.incidence) * has_bones(flags, self.incidence)
        lengths = (bones.square().sum(1, keepdim=True) + _SHORT**2).sqrt()
        features = torch.cat([part.flatten(1) for part in (points, 1 - flags, bones / lengths, 2 * lengths)], 1)
        stream = self.stem(features).to(points.dtype)  # the residual stream stays in float32 under autocast
        found: Tensor = self.head(self.blocks(stream))
        return F.pad(points, (0, 0, 0, 1)) + found.view(-1, 3, points.shape[2])


class _GatedBlock(nn.Module):
    """A transformer's feed-forward block (SwiGLU). It can multiply features, which geometry often needs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.expand, self.reduce = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        expanded, width = self.expand(self.norm(x)), x.shape[1]
        change: Tensor = self.reduce(F.silu(expanded[:, :width]) * expanded[:, width:])
        return x + change


class RegressingLifter(Lifter):
    """The factorisation together with the regressor that learns from it."""

    def __init__(self, spec: ModelSpec) -> None:
        regressor = Regressor(spec.points, spec.bones, spec.opposites, spec.regressor)  # draws its weights first
        super().__init__(spec)
        self.regressor = regressor
        self.regresses = spec.regresses  # whether the regressor gives the results yet

    def estimate(self, points: Tensor, shown: Tensor, intrinsics: Tensor | None = None) -> Estimate:
        return (self.regress if self.regresses else self.reconstruct)(points, shown, intrinsics)

    def regress(self, points: Tensor, shown: Tensor, intrinsics: Tensor | None = None) -> Estimate:
        """Lifts points (B, 2, N). Without `intrinsics`, they are treated as an orthographic view."""
        projection = "orthographic" if intrinsics is None else self.camera.projection
        norm = Normalization.fit(self.normalize, projection, points, shown, intrinsics)
        found: Tensor = self.regressor(norm.normalize(points, shown), shown)
        depth = found[:, 2:]
        if norm.aim is not None:
            depth = (1 + norm.unit * depth).clamp(min=MIN_DISTANCE) / norm.unit
        return Estimate(norm, found[:, :2], depth)
