"""The priors on identity, expression and pose."""

import torch
from torch import Tensor

from face3d.spec import Modes

_PITCH_DEVIATION = 0.15  # radians
_POSE_DAMPING = 1e-2  # keeps the equations solvable in exact profile, where pitch and roll coincide

# The priors on named blend shapes.
_DEVIATION = 0.4
_SPARSITY = 2.0  # the cost of a unit of weight, which leaves unneeded ones at 0
_ASYMMETRY = 0.12  # the deviation between NAME_L and NAME_R
# Smaller deviations for those that landmarks hardly show, or that resemble identity, such as thin lips or a short nose.
_RESTRAINED = {"eyeLook": 0.08, "cheekPuff": 0.08, "jawForward": 0.08, "mouthClose": 0.08}
_RESTRAINED |= {"mouthRoll": 0.12, "mouthShrug": 0.15, "noseSneer": 0.14}
# Together, these would narrow a mouth or a jaw without moving it.
_OPPOSITES, _OPPOSITE_DEVIATION = (("mouthLeft", "mouthRight"), ("jawLeft", "jawRight")), 0.12


def quadratic_prior(modes: Modes, expression_names: tuple[str, ...]) -> tuple[Tensor, Tensor]:
    """P and q of the cost x'Px / 2 + q'x, where x holds id, exp, angle and trans."""
    expression, slope = torch.eye(modes.exp), torch.zeros(modes.exp)
    if expression_names:
        named = slice(len(expression_names))
        expression[named, named], slope[named] = _blend_shape_precision(expression_names), _SPARSITY
    pose = torch.tensor([_PITCH_DEVIATION**-2, *5 * [_POSE_DAMPING]])
    precision = torch.block_diag(torch.eye(modes.id), expression, pose.diag())
    return precision.double(), torch.cat([torch.zeros(modes.id), slope, torch.zeros(6)]).double()


def _blend_shape_precision(names: tuple[str, ...]) -> Tensor:
    deviations = [
        next((_RESTRAINED[kind] for kind in _RESTRAINED if name.startswith(kind)), _DEVIATION) for name in names
    ]
    precision, unit = torch.tensor(deviations).pow(-2).diag(), torch.eye(len(names))
    for left, right in mirrored_pairs(names):
        difference = (unit[left] - unit[right]) / _ASYMMETRY
        precision += difference.outer(difference)
    for opposites in _OPPOSITES:
        both = torch.tensor([name in opposites for name in names]) / _OPPOSITE_DEVIATION
        precision += both.outer(both)
    return precision


def mirrored_pairs(names: tuple[str, ...]) -> list[tuple[int, int]]:
    """The indices of each NAME_L and its NAME_R."""
    partners = {index: f"{name[:-2]}_R" for index, name in enumerate(names) if name.endswith("_L")}
    return [(index, names.index(partner)) for index, partner in partners.items() if partner in names]
