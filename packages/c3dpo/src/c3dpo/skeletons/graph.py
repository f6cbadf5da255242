"""A skeleton as a graph: its incidence matrix and its limbs."""

import numpy as np
from numpy.typing import NDArray

from c3dpo.config import Bones

_LARGEST_LIMB = 0.25  # as a fraction of the points


def incidence_array(bones: Bones, points: int) -> NDArray[np.float64]:
    """(N, E), with -1 at each bone's start and 1 at its end. `shapes @ incidence` gives the bones as vectors."""
    matrix = np.zeros((points, len(bones)))
    for bone, (start, end) in enumerate(bones):
        matrix[start, bone], matrix[end, bone] = -1, 1
    return matrix


def hanging_points(bones: Bones, points: int) -> list[set[int]]:
    """For each bone, the points of the smaller part if that bone were cut. The set is empty for a bone in a loop."""
    from scipy.sparse.csgraph import connected_components  # slow to import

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
    """The points of each limb, which is a small part that one bone attaches and that no larger limb contains."""
    found = [part for part in hanging_points(bones, points) if 0 < len(part) <= _LARGEST_LIMB * points]
    return [limb for limb in found if not any(limb < other for other in found)]
