"""What a skeleton's bones imply: its limbs, and which bone mirrors which."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from c3dpo.config import Bones

_LARGEST_LIMB = 0.25  # share of the points


def incidence(bones: Bones, points: int) -> Tensor:
    """(N, E), with -1 at each bone's start and 1 at its end: `shapes @ incidence` are the bones as vectors."""
    matrix = torch.zeros(points, len(bones))
    for bone, (start, end) in enumerate(bones):
        matrix[start, bone], matrix[end, bone] = -1, 1
    return matrix


def has_bones(mask: Tensor, incidence: Tensor) -> Tensor:
    """(..., E): the bones of which the mask (..., N) marks both ends."""
    return mask.to(incidence.dtype) @ incidence.abs() > 1.5


def hanging_points(bones: Bones, points: int) -> list[set[int]]:
    """For each bone, the points that hang on it: the smaller part, if it were cut. None for a bone of a loop."""
    found = []
    for cut, ends in enumerate(bones):
        joined = np.zeros((points, points), bool)
        for a, b in bones[:cut] + bones[cut + 1 :]:
            joined[a, b] = True
        labels = connected_components(joined, directed=False)[1]
        part = min((set(np.flatnonzero(labels == labels[end]).tolist()) for end in ends), key=len)
        found.append(set() if set(ends) <= part else part)
    return found


def limb_points(bones: Bones, points: int) -> list[set[int]]:
    """The points of each limb. A limb is a small part that hangs on the rest by one bone, and is in no larger one."""
    found = [part for part in hanging_points(bones, points) if 0 < len(part) <= _LARGEST_LIMB * points]
    return [limb for limb in found if not any(limb < other for other in found)]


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
