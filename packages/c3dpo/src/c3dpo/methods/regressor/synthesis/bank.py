"""The training samples as 3D shapes, with what is known of the body and the cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from c3dpo.config import Bones
from c3dpo.geometry.alignment import nearest_rotations
from c3dpo.geometry.bones import bones_at, has_bones, incidence_matrix, mirrored_bones
from c3dpo.skeletons.graph import hanging_points, limb_points

_ALIGNMENT_ROUNDS = 4
_FIXED = (0.9, 0.97)  # the length of a bone's mean direction: it swings below this range, and is trunk above it


@dataclass(frozen=True)
class ShapeBank:
    shapes: Tensor
    """(S, 3, N), of radius 1 and in the axes of their class's mean shape."""
    class_mask: Tensor
    cameras: Tensor
    """(S, 3, 3): from those axes to the camera's."""
    nearness: Tensor | None
    """(S, 1, 1): a shape's radius divided by its distance, if the camera is known."""
    up: Tensor
    """(3,): the direction in the camera's axes about which the views differ most."""
    incidence: Tensor
    joining: Tensor
    """(E, N): from bones to points, by least squares where bones form a loop."""
    limbs: Tensor
    """(limbs, E)"""
    carried: Tensor
    """(E, E): the bones that move with each one, itself included."""
    fixed: Tensor
    """(E,): 1 for the bones of the trunk, and 0 for those that swing."""
    opposites: Tensor
    """(N,), or empty where the body is not symmetric."""
    opposite_bones: Tensor
    """(E, E)"""
    reflection: Tensor
    """(3, 3), in the plane between left and right."""

    @classmethod
    def of(
        cls, shapes: Tensor, class_mask: Tensor, bones: Bones, opposites: Sequence[int], nearness: Tensor | None = None
    ) -> Self:
        """Takes standardised shapes in their cameras' axes."""
        count = shapes.shape[2]
        cameras, up = _cameras(shapes, class_mask)
        shapes, incidence = cameras.mT @ shapes, incidence_matrix(bones, count)
        mean = shapes.mean(0)
        return cls(
            shapes=shapes,
            class_mask=class_mask,
            cameras=cameras,
            nearness=nearness,
            up=up,
            incidence=incidence,
            joining=torch.linalg.pinv(incidence, atol=1e-4),
            limbs=bones_at(limb_points(bones, count), bones),
            carried=bones_at(hanging_points(bones, count), bones),
            fixed=_fixed(shapes @ incidence, has_bones(class_mask, incidence)),
            opposites=torch.tensor(opposites, dtype=torch.long),
            opposite_bones=mirrored_bones(bones, opposites) if opposites else torch.zeros(len(bones), len(bones)),
            reflection=_reflection(mean - mean[:, list(opposites)]) if opposites else torch.eye(3),
        )

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: value.to(device) for name, value in vars(self).items() if value is not None})


def _fixed(bones: Tensor, present: Tensor) -> Tensor:
    directions = (F.normalize(bones, dim=1) * present[:, None]).sum(0) / present.sum(0).clamp(min=1)
    steadiness: Tensor = directions.norm(dim=0)
    return ((steadiness - _FIXED[0]) / (_FIXED[1] - _FIXED[0])).clamp(0, 1)


def _cameras(shapes: Tensor, class_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Each shape's rotation from its class's mean shape, and the direction that those rotations change least."""
    cameras, moments = torch.empty(len(shapes), 3, 3), torch.zeros(3, 3)
    for mask in class_mask.unique(dim=0):
        rows = (class_mask == mask).all(1)
        cameras[rows] = _to_mean_shape(shapes[rows][..., mask])
        mean = cameras[rows].mean(0)
        moments += rows.sum() * mean @ mean.T
    # Views from one side change no direction, and then the image's vertical is the best guess.
    moments[1, 1] += 0.05 * len(shapes)
    return cameras, torch.linalg.eigh(moments).eigenvectors[:, -1]


def _to_mean_shape(shapes: Tensor) -> Tensor:
    """Generalised Procrustes analysis. Points weigh less the more they move, so the axes come to follow the trunk."""
    mean, weights = shapes[0], torch.ones(shapes.shape[2])
    for _ in range(_ALIGNMENT_ROUNDS):
        centred = shapes - (shapes @ weights / weights.sum())[..., None]
        cameras = nearest_rotations((centred * weights) @ mean.T)
        aligned = cameras.mT @ centred
        mean = aligned.mean(0)
        variances = (aligned - mean).square().sum(1).mean(0)
        weights = (variances + 0.1 * variances.mean() + 1e-9) ** -2
        weights = weights / weights.max()
    return cameras


def _reflection(across: Tensor) -> Tensor:
    """The reflection in the plane that is normal to the lines (3, N) from each point to its opposite."""
    normal = torch.linalg.eigh(across @ across.T).eigenvectors[:, -1]
    return torch.eye(3) - 2 * torch.outer(normal, normal)
