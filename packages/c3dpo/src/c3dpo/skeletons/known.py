"""The standard human skeletons, and how to recognise them in unnamed points."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from c3dpo.config import Bones
from c3dpo.keypoints.records import Keypoints

_MAX_SAMPLES = 200
_MIN_SHARED_BONES = 0.4  # a low fraction, since the bones may have been inferred from few samples
# On real poses, the right skeleton had a correlation of at least 0.95, and the wrong one at most 0.4.
_MIN_CORRELATION, _MIN_LEAD = 0.8, 0.3

# A person who stands with arms down: x to their left, y down and z to their front, in centimetres.
# fmt: off
_MIDDLE = {
    "pelvis": (0, 0, 0), "spine": (0, -25, 0), "thorax": (0, -50, 0), "neck": (0, -58, 0), "head": (0, -78, 0),
    "nose": (0, -66, 9),
}
_LEFT = {
    "eye": (3, -70, 7), "ear": (7, -68, 0), "shoulder": (18, -48, 0), "elbow": (24, -20, 0), "wrist": (26, 5, 5),
    "hip": (10, 2, 0), "knee": (11, 44, 3), "ankle": (11, 86, 0), "big_toe": (9, 92, 16), "small_toe": (15, 92, 13),
    "heel": (11, 92, -4), "eye_inner": (2, -70, 8), "eye_outer": (5, -70, 6), "mouth": (2, -62, 8),
    "pinky": (27, 14, 3), "index": (26, 15, 8), "thumb": (24, 10, 9),
}
# fmt: on
STANDING = _MIDDLE | {
    f"{side}_{name}": (sign * x, y, z)
    for side, sign in (("left", 1), ("right", -1))
    for name, (x, y, z) in _LEFT.items()
}


@dataclass(frozen=True)
class Skeleton:
    joints: tuple[str, ...]
    bones: Bones

    @classmethod
    def of(cls, joints: str, *chains: Sequence[int]) -> Self:
        return cls(tuple(joints.split()), tuple(bone for chain in chains for bone in pairwise(chain)))

    @property
    def standing(self) -> NDArray[np.float64]:
        """(N, 3)"""
        return np.array([STANDING[joint] for joint in self.joints], np.float64)


_COCO = (
    "nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow left_wrist "
    "right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle"
)
_COCO_CHAINS = ((3, 1, 0, 2, 4), (9, 7, 5, 11, 13, 15), (10, 8, 6, 12, 14, 16), (11, 12))
_FEET = "left_big_toe left_small_toe left_heel right_big_toe right_small_toe right_heel"

# fmt: off
SKELETONS = {
    "h36m": Skeleton.of(
        "pelvis right_hip right_knee right_ankle left_hip left_knee left_ankle spine thorax neck head "
        "left_shoulder left_elbow left_wrist right_shoulder right_elbow right_wrist",
        (0, 1, 2, 3), (0, 4, 5, 6), (0, 7, 8, 9, 10), (8, 11, 12, 13), (8, 14, 15, 16),
    ),
    "coco17": Skeleton.of(_COCO, *_COCO_CHAINS, (1, 2), (3, 5, 6, 4)),
    # OpenPose calls the point between the shoulders the neck.
    "body25": Skeleton.of(
        "nose thorax right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist pelvis right_hip "
        f"right_knee right_ankle left_hip left_knee left_ankle right_eye left_eye right_ear left_ear {_FEET}",
        (17, 15, 0, 16, 18), (0, 1, 8), (4, 3, 2, 1, 5, 6, 7), (11, 10, 9, 8, 12, 13, 14),
        (21, 14, 19, 20), (24, 11, 22, 23),
    ),
    "body25b": Skeleton.of(
        f"{_COCO} neck head {_FEET}",
        *_COCO_CHAINS, (5, 17, 6), (0, 17, 18), (21, 15, 19, 20), (24, 16, 22, 23),
    ),
    "halpe26": Skeleton.of(
        f"{_COCO} head neck pelvis left_big_toe right_big_toe left_small_toe right_small_toe left_heel right_heel",
        (3, 1, 0, 2, 4), (0, 17, 18, 19), (9, 7, 5, 18, 6, 8, 10), (15, 13, 11, 19, 12, 14, 16),
        (24, 15, 20, 22), (25, 16, 21, 23),
    ),
    "mediapipe33": Skeleton.of(
        "nose left_eye_inner left_eye left_eye_outer right_eye_inner right_eye right_eye_outer left_ear right_ear "
        "left_mouth right_mouth left_shoulder right_shoulder left_elbow right_elbow left_wrist right_wrist left_pinky "
        "right_pinky left_index right_index left_thumb right_thumb left_hip right_hip left_knee right_knee left_ankle "
        "right_ankle left_heel right_heel left_big_toe right_big_toe",
        (7, 3, 2, 1, 0, 4, 5, 6, 8), (9, 0, 10), (7, 11, 12, 8), (21, 15, 13, 11, 23, 25, 27, 29, 31),
        (22, 16, 14, 12, 24, 26, 28, 30, 32), (23, 24), (17, 15, 19), (18, 16, 20),
    ),
}
# fmt: on


def skeleton_with_bones(bones: Bones, count: int) -> Skeleton | None:
    """The skeleton that clearly has most of a model's bones, which may have been inferred."""
    pairs, candidates = set(map(frozenset, bones)), [SKELETONS[name] for name in names_of_size(count)]
    if not (pairs and candidates):
        return None
    shared = [len(pairs & set(map(frozenset, skeleton.bones))) for skeleton in candidates]
    runner_up, best = sorted([0, *shared])[-2:]
    return candidates[shared.index(best)] if best >= max(_MIN_SHARED_BONES * len(pairs), 2 * runner_up) else None


def skeleton_of_poses(keypoints: Keypoints) -> Skeleton | None:
    """The skeleton whose distances between joints clearly match those of these points, if there is one."""
    candidates = [SKELETONS[name] for name in names_of_size(keypoints.point_count)]
    if not candidates:
        return None
    rows = np.linspace(0, len(keypoints) - 1, min(len(keypoints), _MAX_SAMPLES)).astype(int)
    a, b = np.triu_indices(keypoints.point_count, 1)
    points, visible = keypoints.points[rows].astype(np.float64), keypoints.visible[rows]
    seen = visible[:, a] & visible[:, b]  # (S, pairs)
    distances = np.linalg.norm(points[:, a] - points[:, b], axis=-1) * seen
    distances /= (distances.sum(1) / seen.sum(1).clip(min=1)).clip(min=1e-9)[:, None]
    known = seen.any(0)
    means = distances.sum(0)[known] / seen.sum(0)[known]
    if known.mean() < 0.4 or not np.ptp(means):  # a face or an arm alone shows too little
        return None
    typical = (np.linalg.norm(one.standing[a] - one.standing[b], axis=1)[known] for one in candidates)
    similarity = [np.corrcoef(np.sqrt(means), np.sqrt(own))[0, 1] for own in typical]
    runner_up, best = sorted([0, *similarity])[-2:]
    return candidates[similarity.index(best)] if best >= max(_MIN_CORRELATION, runner_up + _MIN_LEAD) else None


def names_of_size(count: int) -> list[str]:
    return [name for name, skeleton in SKELETONS.items() if len(skeleton.joints) == count]


def name_of(joints: Sequence[str]) -> str | None:
    return next((name for name, skeleton in SKELETONS.items() if skeleton.joints == tuple(joints)), None)
