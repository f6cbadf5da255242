"""Groups a result into one scene for each clip, with one motion for each individual."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from c3dpo.config import Bones
from c3dpo.lifting import Lifted
from c3dpo.motion.bones import apparent_size
from c3dpo.motion.smoothing import Array, is_present
from c3dpo.motion.timing import Times, frame_grid
from c3dpo.skeletons.joint_names import human_joints
from c3dpo.skeletons.known import STANDING

_MIN_FRAMES = 3
_LONGEST_PAUSE = 60  # seconds in which nobody is seen
_PERSON, _OTHER = 1.7, 1.0  # metres
_STANDING_HEIGHT = 170  # centimetres, of the figure in `skeletons.known`
_LIMBS = (("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist"), ("shoulder", "hip"))


@dataclass(frozen=True)
class Motion:
    track: str
    frames: NDArray[np.int64]
    """(F,), ascending."""
    points: Array
    """(F, N, 3), with NaN where absent."""


@dataclass(frozen=True)
class Scene:
    clip: str
    motions: Sequence[Motion]
    """The most prominent individual comes first."""
    names: Sequence[str]
    bones: Bones
    fps: float
    clock: tuple[NDArray[np.int64], Times]
    """The known frames and their times in seconds."""

    def times(self, frames: NDArray[np.int64]) -> Times:
        return np.interp(frames, *self.clock)

    @cached_property
    def frames(self) -> NDArray[np.int64]:
        """Every frame from the first to the last, at the spacing of the known frames. Long pauses are cut out."""
        present = np.unique(np.concatenate([motion.frames for motion in self.motions]))
        step, pauses = np.gcd.reduce(np.diff(present)), np.flatnonzero(np.diff(present) > _LONGEST_PAUSE * self.fps)
        return np.concatenate([np.arange(part[0], part[-1] + 1, step) for part in np.split(present, pauses + 1)])

    @property
    def rate(self) -> float:
        """How many of `frames` there are per second."""
        return self.fps / int(np.diff(self.frames).min())

    def in_metres(self, subject_size: float | None) -> Self:
        """Puts y up and z towards the camera. The first individual gets `subject_size`, and stands at the origin."""
        motions = [replace(one, points=self._at_one_size(one.points) * (1, -1, -1)) for one in self.motions]
        first = motions[0].points
        height = _height(first, human_joints(self.names))
        scale = (subject_size or _PERSON) / height if height else (subject_size or _OTHER) / _extent(first)
        origin = np.nanmean(first, (0, 1))
        origin[1] = np.quantile(np.nanmin(first[..., 1], 1), 0.05)
        return replace(self, motions=[replace(one, points=scale * (one.points - origin)) for one in motions])

    def _at_one_size(self, points: Array) -> Array:
        """Removes the change in apparent size as a body comes nearer."""
        whole = np.asarray(is_present(points).all(0))
        bones = tuple((a, b) for a, b in self.bones if whole[a] and whole[b])
        centroid = np.nanmean(points, 1, keepdims=True)
        return np.asarray(centroid + (points - centroid) / apparent_size(points, bones, self.rate)[:, None, None])


def scenes_of(result: Lifted) -> list[Scene]:
    """One scene for each clip that has a track of at least a few frames."""
    points, frames = result.get("camera_points", result["points"]).astype(np.float64), result["frame_ids"].copy()
    times, fps = result["times"], float(result["fps"])
    members: dict[str, dict[str, list[int]]] = {}
    is_tracked = np.isfinite(points).any((1, 2)) & (result["track_ids"] != "") & np.isfinite(times)
    for row in np.flatnonzero(is_tracked).tolist():
        members.setdefault(result["clips"][row], {}).setdefault(result["track_ids"][row], []).append(row)
    scenes, bones = [], tuple((a, b) for a, b in result["skeleton"].tolist())
    for clip, tracks in members.items():
        own = np.flatnonzero((result["clips"] == clip) & np.isfinite(times))
        own = own[np.argsort(times[own], kind="stable")]
        frames[own] = max(frames[own[0]], 0) + frame_grid(times[own], fps)
        ordered = {track: np.array(rows)[np.argsort(frames[rows])] for track, rows in tracks.items()}
        motions = [
            Motion(track, frames[rows], points[rows]) for track, rows in ordered.items() if len(rows) >= _MIN_FRAMES
        ]
        motions.sort(key=lambda motion: -len(motion.frames) * _extent(motion.points))
        if motions:
            scenes.append(Scene(clip, motions, point_names(result), bones, fps, (frames[own], times[own])))
    return scenes


def point_names(result: Lifted) -> list[str]:
    return result["names"].tolist() or [f"point{slot}" for slot in range(result["points"].shape[1])]


def file_labels(names: Sequence[str], prefix: str = "") -> list[str]:
    """The suffixes that distinguish the files of clips or tracks, such as `.track2`. A single one gets none."""
    safe = [re.sub(r"[^\w-]+", "_", name)[:60] for name in names]
    if len(set(map(str.lower, safe))) < len(safe):
        safe = [f"{name}~{number}" for number, name in enumerate(safe, 1)]
    return [f".{prefix}{name}" for name in safe] if len(names) > 1 else [""]


def _extent(points: Array) -> float:
    """The median diagonal of the points' bounding box."""
    return float(np.median(np.linalg.norm(np.nanmax(points, 1) - np.nanmin(points, 1), axis=1))) or 1.0


def _height(points: Array, joints: Sequence[str]) -> float | None:
    """A person's standing height, estimated from the lengths of the limbs and trunk."""
    pairs = [(f"{side}_{a}", f"{side}_{b}") for side in ("left", "right") for a, b in _LIMBS]
    found = usual = 0.0
    for a, b in (pair for pair in pairs if set(pair) <= set(joints)):
        lengths = np.linalg.norm(points[:, joints.index(a)] - points[:, joints.index(b)], axis=1)
        if np.isfinite(lengths).any():
            found += float(np.nanmedian(lengths))
            usual += float(np.linalg.norm(np.subtract(STANDING[a], STANDING[b])))
    return _STANDING_HEIGHT * found / usual if found else None
