"""Detects mirrored depth in a person: knees bend backwards, elbows forwards, and the nose and toes point ahead."""

from collections.abc import Sequence

import numpy as np

from c3dpo.keypoints.records import Floats

_MIN_VOTE = 0.03  # a mean vote of this size is a knee that is bent by two degrees


def votes(shapes: Floats, joints: Sequence[str]) -> Floats:
    """(B, 2): how natural the legs and the upper body of shapes (B, 3, N) are, in a camera's axes.

    Each vote is from -1, for a mirror image, to 1. `joints` are standard names from `skeletons.known`.
    """

    def direction(start: str, end: str) -> Floats:
        vectors = shapes[..., joints.index(end)] - shapes[..., joints.index(start)]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))

    def bend(axis: Floats, chains: list[list[str]]) -> Floats:
        """The sine of the angle about `axis` at the middle joint, averaged over the chains that the skeleton has."""
        present = [chain for chain in chains if set(chain) <= set(joints)]
        crossed = [np.cross(direction(a, b), direction(b, c)) for a, b, c in present]
        return np.asarray((sum(crossed, np.zeros_like(axis)) * axis).sum(1) / max(len(present), 1))

    def on_both_sides(*parts: str) -> list[list[str]]:
        return [[part if part == "nose" else f"{side}_{part}" for part in parts] for side in ("left", "right")]

    legs = on_both_sides("hip", "knee", "ankle") + on_both_sides("big_toe", "ankle", "knee")
    above = on_both_sides("wrist", "elbow", "shoulder") + on_both_sides("shoulder", "ear", "nose")
    hips, shoulders = direction("right_hip", "left_hip"), direction("right_shoulder", "left_shoulder")
    return np.stack([bend(hips, legs), bend(shoulders, above)], 1)


def is_mirrored(mean_votes: Floats) -> bool:
    """Decides from the mean `votes` (2,) of many poses. If the two disagree, left and right are mislabelled."""
    return bool(mean_votes.sum() < -_MIN_VOTE and mean_votes.max() < _MIN_VOTE)
