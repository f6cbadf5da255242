"""Generated data: a jointed figure in random poses, seen from all sides, anywhere in an image."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

_SPLITS = {"train": 6000, "val": 500, "test": 500}
_CAMERA = np.array([[500.0, 0, 640], [0, 500, 360], [0, 0, 1]])
_MISSING = 0.03  # the fraction of the points that are hidden

# A four-legged animal with x to its front, y down and z to its left. Each joint has its parent, its offset
# from that, and how far its bone swings about x, y and z, in radians either way.
_JOINTS: dict[str, tuple[str, tuple[float, float, float], tuple[float, float, float]]] = {
    "back": ("back", (0, 0, 0), (0, 0, 0)),
    "withers": ("back", (1.0, -0.1, 0), (0, 0, 0)),
    "head": ("withers", (0.35, -0.5, 0), (0, 0.5, 0.4)),
    "nose": ("head", (0.4, 0.15, 0), (0, 0, 0)),
    "tail": ("back", (-0.5, -0.25, 0), (0, 0.6, 0)),
    **{
        f"{side}_{name}": joint
        for side, z in (("left", 0.3), ("right", -0.3))
        for name, joint in {
            "shoulder": ("withers", (0, 0.3, z), (0, 0, 0)),
            "front_paw": (f"{side}_shoulder", (0, 0.7, 0), (0, 0, 0.6)),
            "hip": ("back", (0, 0.2, z), (0, 0, 0)),
            "hind_paw": (f"{side}_hip", (-0.1, 0.7, 0), (0, 0, 0.6)),
        }.items()
    },
}


def write_demo_data(folder: Path, perspective: bool = False) -> None:
    """train.npz has no 3D labels. val.npz and test.npz have them, to show what was learned."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (split, count) in enumerate(_SPLITS.items()):
        arrays = generate(count, seed, perspective)
        if split == "train":
            del arrays["points_3d"]
        np.savez(folder / f"{split}.npz", **arrays)


def generate(count: int, seed: int, perspective: bool = False) -> dict[str, Any]:
    """The arrays of an npz file. With `perspective`, the animal is only a few of its own lengths from the camera."""
    random, names = np.random.default_rng(seed), list(_JOINTS)
    views = Rotation.from_euler("yxz", random.uniform((-np.pi, -0.1, -0.1), (np.pi, 0.6, 0.1), (count, 3)))
    shapes = _poses(count, random) @ views.as_matrix().mT
    arrays: dict[str, Any] = {
        "names": names,
        "skeleton": [(names.index(parent), slot) for slot, (parent, _, _) in enumerate(_JOINTS.values())][1:],
    }
    if perspective:
        truth = shapes + random.uniform((-2, -1, 3), (2, 1, 6), (count, 1, 3))
        points = (truth / truth[..., 2:] @ _CAMERA.T)[..., :2]
        arrays["K"] = _CAMERA
    else:
        sizes = random.uniform(60, 140, (count, 1, 1))
        truth = shapes * sizes + random.uniform((200, 200, 0), (1080, 520, 0), (count, 1, 3))
        points = truth[..., :2].copy()
    points[random.random(points.shape[:2]) < _MISSING] = np.nan
    return arrays | {"points": points.astype(np.float32), "points_3d": truth.astype(np.float32)}


def _poses(count: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Random poses (count, N, 3), centred on their centroids."""
    positions, rotations = {"back": np.zeros((count, 3))}, {"back": Rotation.identity(count)}
    for name, (parent, offset, swing) in _JOINTS.items():
        rotations[name] = rotations[parent] * Rotation.from_rotvec(random.uniform(-1, 1, (count, 3)) * swing)
        positions[name] = positions[parent] + rotations[name].apply(np.array(offset, float))
    poses = np.stack(list(positions.values()), 1)
    centered: NDArray[np.float64] = poses - poses.mean(1, keepdims=True)
    return centered
