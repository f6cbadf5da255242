"""A walking person in any known skeleton, and views of them. Points are (F, N, 3) in centimetres."""

import numpy as np
from scipy.spatial.transform import Rotation

from c3dpo.skeletons.known import SKELETONS, STANDING

_HAND, _FOOT = ["wrist", "pinky", "index", "thumb"], ["ankle", "big_toe", "small_toe", "heel"]


def walker(skeleton="h36m", count=60, fps=30, pace=1.0):
    """They face the camera: x to their left, y down and z to their back."""
    phase = 2 * np.pi * pace * np.arange(count) / fps
    points = {name: np.tile(np.multiply(place, (1.0, 1, -1)), (count, 1)) for name, place in STANDING.items()}
    for side, swing in (("left", np.sin(phase)), ("right", -np.sin(phase))):
        hinges = [
            ("knee", _FOOT, 0.6 + 0.4 * swing),
            ("hip", ["knee", *_FOOT], 0.5 * swing - 0.3),
            ("elbow", _HAND, -0.8 + 0.3 * swing),
            ("shoulder", ["elbow", *_HAND], -0.6 * swing),
        ]
        for hinge, below, angles in hinges:
            pivot, rotation = points[f"{side}_{hinge}"], Rotation.from_euler("x", angles[:, None])
            for name in below:
                points[f"{side}_{name}"] = pivot + rotation.apply(points[f"{side}_{name}"] - pivot)
    return np.stack([points[name] for name in SKELETONS[skeleton].joints], 1)


def seen_from(points, yaw, pitch=0.1):
    angles = np.stack(np.broadcast_arrays(yaw, pitch, np.zeros(len(points)))[:2], 1)
    return points @ Rotation.from_euler("yx", angles).as_matrix().mT + (400, 300, 0)


def from_all_sides(points, seed=0):
    random = np.random.default_rng(seed)
    return seen_from(points, random.uniform(0, 2 * np.pi, len(points)), random.uniform(-0.2, 0.5, len(points)))


def write_poses(path, points, **arrays):
    np.savez(path, points=points[..., :2].astype("f"), **arrays)
    return path


def centred_depth(points):
    return points[..., 2] - np.nanmean(points[..., 2], -1, keepdims=True)
