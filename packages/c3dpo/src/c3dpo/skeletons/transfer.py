"""The weights of one model for another's points, matched by name."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from c3dpo.spec import ModelSpec

_INPUTS = ("lifter.factorizer.trunk.stem.linear.weight", "canonicalizer.trunk.stem.linear.weight")
_OUTPUTS = tuple(f"lifter.{layer}.{part}" for layer in ("basis", "regressor.head") for part in ("weight", "bias"))
_REGRESSOR_INPUT = "lifter.regressor.stem.weight"


def for_points(
    weights: Mapping[str, Tensor], parent: ModelSpec, spec: ModelSpec, slots: Sequence[int | None]
) -> dict[str, Tensor]:
    """`slots` gives each point of `spec` its place in `parent`. The weights of a new point or bone are 0."""
    points = torch.zeros(parent.points, spec.points)
    for own, slot in enumerate(slots):
        if slot is not None:
            points[slot, own] = 1
    bones = torch.zeros(len(parent.bones), len(spec.bones))
    for own, (a, b) in enumerate(spec.bones):
        for sign, ends in ((-1, (slots[b], slots[a])), (1, (slots[a], slots[b]))):
            if ends in parent.bones:
                bones[:, own] = sign * (torch.arange(len(parent.bones)) == parent.bones.index(ends))
    by_axis = torch.block_diag(points, points, points)
    changed = {name: weights[name].float() @ by_axis for name in _INPUTS if name in weights}
    changed |= {name: by_axis.T @ weights[name].float() for name in _OUTPUTS if name in weights}
    if _REGRESSOR_INPUT in weights:  # which also takes each bone's direction in x and y, and its length
        features = torch.block_diag(by_axis, bones, bones, bones.abs())
        changed[_REGRESSOR_INPUT] = weights[_REGRESSOR_INPUT].float() @ features
    return {**weights, **changed}
