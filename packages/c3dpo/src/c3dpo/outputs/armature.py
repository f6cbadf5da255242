"""Turns moving points into a rig: a tree of rotating joints, which animation tools can retarget."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, shortest_path
from scipy.spatial.transform import Rotation

from c3dpo.config import Bones
from c3dpo.motion.smoothing import Array
from c3dpo.outputs.scenes import Motion

_TWIST = 1e-3  # the weight with which a joint follows its parent about an axis that its bones do not fix


@dataclass(frozen=True)
class Armature:
    """J joints, each after its parent. The rest pose is the first frame, in which no joint is rotated."""

    slots: list[int]
    """The index of each joint's point."""
    parents: list[int]
    """The index of each joint's parent, or -1 for a root."""
    bones: list[tuple[int, int]]
    """The bones to draw: from each parent to its child, from a root to itself, and those that close loops."""
    rest: Array
    """(J, 3)"""
    translations: Array
    """(F, J, 3), in the parent's axes. They put every joint exactly at its point."""
    rotations: Array
    """(F, J, 4): quaternions x, y, z, w, in the parent's axes."""

    @classmethod
    def of(cls, motion: Motion, bones: Bones) -> Self:
        """Points that are always absent are left out, and those that are sometimes absent are interpolated."""
        slots, parents = _tree(np.flatnonzero(np.isfinite(motion.points).any((0, 2))).tolist(), bones)
        points = np.stack([_interpolated(motion, slot) for slot in slots], 1)
        still = np.broadcast_to(np.eye(3), (len(points), 3, 3))
        axes: list[Array] = []  # each joint's axes, in world coordinates
        translations, rotations = [], []
        for joint, parent in enumerate(parents):
            above, origin = (axes[parent], points[:, parent]) if parent >= 0 else (still, 0)
            children = [child for child, its in enumerate(parents) if its == joint]
            axes.append(_best_rotations(points[:, children] - points[:, joint, None], above))
            translations.append(np.einsum("fij,fi->fj", above, points[:, joint] - origin))
            rotations.append(_with_continuous_signs(Rotation.from_matrix(above.mT @ axes[joint]).as_quat()))
        tree = [(parent if parent >= 0 else joint, joint) for joint, parent in enumerate(parents)]
        own = [(slots.index(a), slots.index(b)) for a, b in bones if a in slots and b in slots]
        loops = [(a, b) for a, b in own if a != parents[b] and b != parents[a]]
        return cls(slots, parents, tree + loops, points[0], np.stack(translations, 1), np.stack(rotations, 1))


def _tree(present: list[int], bones: Bones) -> tuple[list[int], list[int]]:
    """A spanning tree of each connected part, from its most central point."""
    joined = np.zeros((len(present), len(present)))
    for a, b in bones:
        if a in present and b in present:
            joined[present.index(a), present.index(b)] = 1
    reach = np.nan_to_num(shortest_path(joined, directed=False), posinf=len(present)).sum(1)
    order, parents = list[int](), list[int]()
    for root in np.argsort(reach, kind="stable").tolist():
        if root not in order:
            nodes, predecessors = breadth_first_order(joined, root, directed=False)
            order += nodes.tolist()
            parents += [order.index(predecessors[node]) if node != root else -1 for node in nodes]
    return [present[node] for node in order], parents


def _interpolated(motion: Motion, slot: int) -> Array:
    points = motion.points[:, slot]
    known = np.isfinite(points).all(1)
    return np.stack([np.interp(motion.frames, motion.frames[known], values) for values in points[known].T], 1)


def _best_rotations(bones: Array, above: Array) -> Array:
    """The rotations (F, 3, 3) that best take the first frame's bones (F, children, 3) to each frame's."""
    directions = bones / np.linalg.norm(bones, axis=2, keepdims=True).clip(min=1e-12)
    u, _, vh = np.linalg.svd(directions.mT @ directions[0] + _TWIST * above)
    u[..., 2] *= np.sign(np.linalg.det(u @ vh))[:, None]
    rotations: Array = u @ vh
    return rotations


def _with_continuous_signs(quaternions: Array) -> Array:
    """Makes the signs continuous. q and -q are one rotation, but tools interpolate the long way between them."""
    signs = np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1)
    return np.asarray(quaternions * np.cumprod([1, *signs])[:, None])
