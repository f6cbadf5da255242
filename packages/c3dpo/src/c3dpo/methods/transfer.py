"""Adapts the weights of an --init model to data with other points."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.errors import require
from c3dpo.skeletons.mapping import model_joints
from c3dpo.skeletons.matching import slots_by_name
from c3dpo.spec import ModelSpec

_INPUTS = ("lifter.factorizer.trunk.stem.linear.weight", "canonicalizer.trunk.stem.linear.weight")
_OUTPUTS = tuple(f"lifter.{layer}.{part}" for layer in ("basis", "regressor.head") for part in ("weight", "bias"))
_REGRESSOR_INPUT = "lifter.regressor.stem.weight"


def for_points(
    weights: Mapping[str, Tensor], parent: ModelSpec, spec: ModelSpec, slots: Sequence[int | None]
) -> dict[str, Tensor]:
    """`slots` gives the index in `parent` of each point of `spec`. The weights of a new point or bone are 0."""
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


def parent_slots(spec: ModelSpec, parent: ModelSpec, path: Path) -> Sequence[int | None]:
    """Each point's index in the --init model, matched by human joint, else by name, else by position."""
    ours, theirs = model_joints(spec), model_joints(parent)
    if not (ours and theirs):
        ours, theirs = spec.names, parent.names
    if not (ours and theirs):
        require(
            spec.points == parent.points,
            f"{path} has {parent.points} points, and the data has {spec.points}. Without names on both sides they "
            "cannot be matched, so train without --init.",
        )
        return range(spec.points)
    slots = slots_by_name(ours, theirs)
    new = [name for name, slot in slots.items() if slot is None]
    require(
        len(ours) - len(new) >= 3,
        f"{path} has the points {', '.join(theirs)}, and the data has {', '.join(ours)}. "
        "Its weights do not apply to other points, so train without --init.",
    )
    if ours != theirs:
        say(f"The points of {path} are matched by name." + (f" These are new: {', '.join(new)}." if new else ""))
    return list(slots.values())
