"""A skeleton's E bones as matrices, which turn points into bone vectors and relate bones to each other."""

from collections.abc import Sequence

import torch
from torch import Tensor

from c3dpo.config import Bones
from c3dpo.skeletons.graph import incidence_array


def incidence_matrix(bones: Bones, points: int) -> Tensor:
    return torch.from_numpy(incidence_array(bones, points)).float()


def has_bones(mask: Tensor, incidence: Tensor) -> Tensor:
    """(..., E): whether both ends of each bone are in the mask (..., N)."""
    return mask.to(incidence.dtype) @ incidence.abs() > 1.5


def bones_at(parts: Sequence[set[int]], bones: Bones) -> Tensor:
    """(parts, E): 1 for the bones that have an end in each set of points."""
    rows = [[a in part or b in part for a, b in bones] for part in parts]
    return torch.tensor(rows, dtype=torch.float32).view(len(parts), len(bones))


def mirrored_bones(bones: Bones, opposites: Sequence[int]) -> Tensor:
    """(E, E): `vectors @ this` gives each bone the vector of its opposite. A bone that has none gets 0."""
    matrix = torch.zeros(len(bones), len(bones))
    for bone, (a, b) in enumerate(bones):
        for sign, ends in ((1, (opposites[a], opposites[b])), (-1, (opposites[b], opposites[a]))):
            if ends in bones:
                matrix[bones.index(ends), bone] = sign
                break
    return matrix
