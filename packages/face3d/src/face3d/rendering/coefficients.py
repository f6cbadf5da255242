"""The coefficients of a face. The names are the original's, as in its .mat files."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Coefficients(NamedTuple):
    """Each part is (B, width)."""

    id: Tensor
    """Identity, in standard deviations."""
    exp: Tensor
    """Expression."""
    tex: Tensor
    """Albedo."""
    angle: Tensor
    """Radians about x, y and z."""
    gamma: Tensor
    """Light: nine spherical harmonics for red, then for green and for blue."""
    trans: Tensor
    """Decimetres along x, y and z."""


def within_unit_range(weights: Tensor) -> Tensor:
    """Clamp to [0, 1]. A weight outside still gets the gradients that point back inside, so it can recover."""
    clamped: Tensor = _Clamp.apply(weights)
    return clamped


class _Clamp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor) -> Tensor:
        ctx.save_for_backward(weights)
        return weights.clamp(0, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (weights,) = ctx.saved_tensors
        outwards = ((weights <= 0) & (gradient > 0)) | ((weights >= 1) & (gradient < 0))
        return gradient.masked_fill(outwards, 0)
