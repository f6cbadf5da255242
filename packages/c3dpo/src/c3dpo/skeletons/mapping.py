"""Maps points between two human skeletons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from accelvision_common.errors import require
from c3dpo.config import Bones
from c3dpo.keypoints.records import Floats, Keypoints
from c3dpo.skeletons.joint_names import human_joints
from c3dpo.skeletons.known import (
    SKELETONS,
    STANDING,
    name_of,
    names_of_size,
    skeleton_of_poses,
    skeleton_with_bones,
)
from c3dpo.skeletons.matching import require_same_order
from c3dpo.spec import ModelSpec

# Joints that a skeleton may lack, as weighted sums of left and right joints.
_DERIVED = {
    "pelvis": {"hip": 1.0},
    "spine": {"hip": 0.5, "shoulder": 0.5},
    "thorax": {"shoulder": 1.0},
    "neck": {"shoulder": 0.5, "ear": 0.5},
    "head": {"shoulder": -0.4, "ear": 1.4},
}


@dataclass(frozen=True)
class JointMapping:
    given: tuple[str, ...]
    own: tuple[str, ...]
    """The model's joints."""

    def to_model(self, keypoints: Keypoints, names: Sequence[str]) -> Keypoints:
        """A joint that the input lacks is derived from its neighbours, or else hidden for the model to predict."""
        weights = _weights(self.given, self.own)
        visible = weights.any(1) & ~(~keypoints.visible @ (weights != 0).T)
        truth = keypoints.truth
        if truth is not None:
            defined = weights.any(1) & ~(np.isnan(truth).any(-1) @ (weights != 0).T)
            truth = np.where(defined[..., None], weights @ np.nan_to_num(truth), np.float32("nan"))
        points = np.where(visible[..., None], weights @ keypoints.points, np.float32(0))
        mapped = replace(keypoints, points=points, visible=visible, class_mask=np.ones_like(visible), truth=truth)
        return replace(mapped, names=tuple(names), bones=())

    def from_model(self, found: Floats, given: Keypoints) -> Floats:
        """The model's points (S, own, 3) as (S, given, 3). An `unknown` joint takes the nearest one's depth."""
        weights = _weights(self.own, self.given)
        unknown = ~weights.any(1)
        positions = [np.array([STANDING[joint] for joint in joints]) for joints in (self.given, self.own)]
        nearest = np.linalg.norm(positions[0][:, None] - positions[1], axis=-1).argmin(1)
        weights[unknown, nearest[unknown]] = 1
        points = weights @ found
        seen = given.visible & np.isfinite(points[..., 2])
        points[..., :2] = np.where(seen[..., None], given.points, points[..., :2])
        points[unknown & ~seen] = np.nan
        return points

    def bones(self, own_bones: Bones) -> Bones:
        """The bones between the input's joints: those of a known skeleton, or else the model's."""
        if name := name_of(self.given):
            return SKELETONS[name].bones
        shared = [(self.own[a], self.own[b]) for a, b in own_bones if {self.own[a], self.own[b]} <= set(self.given)]
        return tuple((self.given.index(a), self.given.index(b)) for a, b in shared)

    @property
    def unknown(self) -> list[str]:
        """The input's joints that the model does not have and cannot derive."""
        return [joint for joint, row in zip(self.given, _weights(self.own, self.given), strict=True) if not row.any()]


def model_joints(spec: ModelSpec) -> tuple[str, ...]:
    """The standard names of a model's points, if it is of a person. Older models have only names or bones."""
    skeleton = None if spec.names else skeleton_with_bones(spec.bones, spec.points)
    return spec.joints or (skeleton.joints if skeleton else human_joints(spec.names))


def with_joint_names(keypoints: Keypoints, skeleton: str | None, spec: ModelSpec) -> Keypoints:
    """Adds the names and bones of `skeleton`. If the count is not the model's, a unique known skeleton is inferred."""
    count, source = keypoints.point_count, keypoints.source
    if skeleton is None and not keypoints.names and count != spec.points and model_joints(spec):
        fitting, likely = names_of_size(count), skeleton_of_poses(keypoints)
        hint = f" Its poses look like {name_of(likely.joints)}." if likely else ""
        require(
            len(fitting) < 2,
            f"{source} has {count} points without names, which fits {' and '.join(fitting)}, and the model has "
            f"{spec.points}. Choose one with --skeleton.{hint}",
        )
        skeleton = fitting[0] if likely else None
    if skeleton is None:
        return keypoints
    known = SKELETONS[skeleton]
    require(count == len(known.joints), f"{source} has {count} points, and {skeleton} has {len(known.joints)}.")
    require_same_order(keypoints, known.joints, f"--skeleton {skeleton}")
    names = keypoints.names if human_joints(keypoints.names) else known.joints
    return replace(keypoints, names=names, bones=keypoints.bones or known.bones)


def mapping_for(keypoints: Keypoints, spec: ModelSpec) -> JointMapping | None:
    """None unless both sides are known to be a person's joints, and the model's names do not cover the input's."""
    given, own = human_joints(keypoints.names), model_joints(spec)
    if not (given and own) or set(keypoints.names) <= set(spec.names):
        return None
    return JointMapping(given, own)


def _weights(sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.float32]:
    """The matrix (targets, sources), with a row of zeros for a joint that cannot be derived."""
    weights = np.zeros((len(targets), len(sources)), np.float32)
    for row, target in enumerate(targets):
        pairs = _DERIVED.get(target, {}).items()
        derived = {f"{side}_{part}": weight / 2 for part, weight in pairs for side in ("left", "right")}
        terms = {target: 1.0} if target in sources else derived
        if set(terms) <= set(sources):
            weights[row, [sources.index(name) for name in terms]] = list(terms.values())
    return weights
