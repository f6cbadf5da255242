"""Better depth for shapes that have neighbours: the frames before and after, and other cameras' at the same time.

A neighbour that was seen from another side has measured what this view had to guess. Each round aligns the neighbours
with a shape and takes their depth, while what was seen stays. That converges on the triangulated shape, and needs no
calibration. Under a camera that stands still, it leaves depth nearly as it is, and repairs single mirrored frames.
"""

import torch
from torch import Tensor

from c3dpo.model.geometry import scaled_like
from c3dpo.synthesis.alignment import nearest_orthogonal, standardized

_ROUNDS = 32
# Weights, beside 1 for a neighbour that fits and looks at right angles.
_PRIOR = 0.004  # of the factorisation's own guess
_SAME_SIDE = 0.001
_MISFIT = 0.15  # of the radius, at which a neighbour counts a quarter
_VOTES = 8


def refined(shapes: Tensor, seen: Tensor, class_mask: Tensor, neighbours: Tensor) -> Tensor:
    """Shapes (S, 3, N) of radius 1, each in its camera's axes, of whose points those `seen` (S, N) have true x and y.

    `neighbours` (S, K) are rows, or -1.
    """
    rows, slots = (neighbours >= 0).nonzero(as_tuple=True)
    if not len(rows):
        return shapes
    others = neighbours[rows, slots]
    fixed = seen[:, None] & torch.tensor([True, True, False])[:, None]
    current = shapes
    for _ in range(_ROUNDS):
        own = standardized(current, class_mask)
        matrices, signs = nearest_orthogonal(own[rows] @ own[others].mT)
        aligned = matrices @ own[others]
        fits = (1 + (aligned - own[rows]).square().sum((1, 2)) / class_mask[rows].sum(1) / _MISFIT**2) ** -2
        # A neighbour measures depth as far as it looks from the side. From the same side, it would only blur motion.
        weights = fits * ((1 - matrices[:, 2, 2].square()).square() + _SAME_SIDE)
        total = torch.zeros_like(own).index_add_(0, rows, weights[:, None, None] * aligned)
        weight = torch.zeros(len(own)).index_add_(0, rows, weights)[:, None, None]
        mean = scaled_like(shapes, total, seen)
        current = torch.where(fixed, shapes, (weight * mean + _PRIOR * shapes) / (weight + _PRIOR))
    current[:, 2] *= _majority(rows, others, fits * signs, len(shapes))[:, None]
    return standardized(current, class_mask)


def _majority(rows: Tensor, others: Tensor, agreement: Tensor, count: int) -> Tensor:
    """-1 for each shape that is the mirror image of most around it, else 1. Each vote reaches a link further."""
    support = torch.ones(count)
    for _ in range(_VOTES):
        total = torch.ones(count).index_add_(0, rows, agreement.abs())
        support = support.index_add(0, rows, agreement * support[others]) / total
    return torch.where(support < 0, -1.0, 1.0)
