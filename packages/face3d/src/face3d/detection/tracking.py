"""Which face of a frame is which of the frame before."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from face3d.detection.base import Detection
from face3d.geometry.windows import Window
from face3d.methods.landmarks.search import are_one_face

_MEMORY = 1.0  # seconds for which a face that has gone keeps its number
_SMOOTHING = 0.1  # seconds over which a still landmark is averaged
_MOTION = 0.025  # of a window's side. A landmark that moves so far in one frame is not smoothed at all


@dataclass(frozen=True)
class Track:
    number: int
    time: float
    """When it was last seen."""
    detection: Detection
    """Smoothed."""
    identity: list[float] | None = None

    def to_json(self) -> dict[str, Any]:
        points, errors = self.detection.points, self.detection.errors
        arrays = {"points": points.tolist(), "errors": None if errors is None else errors.tolist()}
        return {**vars(self), "detection": {**arrays, "confidence": self.detection.confidence}}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        stored = values["detection"]
        errors = None if stored["errors"] is None else np.array(stored["errors"])
        detection = Detection(np.array(stored["points"]), stored["confidence"], errors)
        return cls(values["number"], values["time"], detection, values["identity"])


def advance(tracks: Sequence[Track], found: Sequence[Detection], time: float, numbered: int) -> list[Track]:
    """The tracks once a frame's faces are `found`. New ones count on from `numbered`. Those unseen keep their time."""
    waiting = [track for track in tracks if time - track.time <= _MEMORY]
    seen: list[Track] = []
    for detection in found:
        window = Window.of(detection.points)
        if any(are_one_face(window, _window(track)) for track in seen):
            continue
        nearest = min(waiting, key=lambda track: abs(_window(track).centre - window.centre), default=None)
        if nearest is not None and abs(_window(nearest).centre - window.centre) < window.side:
            waiting = [track for track in waiting if track is not nearest]
            seen.append(replace(nearest, time=time, detection=_smoothed(nearest, detection, time)))
        else:
            seen.append(Track(numbered, time, detection))
            numbered += 1
    return sorted([*seen, *waiting], key=lambda track: track.number)


def _window(track: Track) -> Window:
    return Window.of(track.detection.points)


def _smoothed(track: Track, detection: Detection, time: float) -> Detection:
    """Jitter is averaged away, and a blink or a quick turn passes without lag, as in a 1 euro filter."""
    before = track.detection.points
    motion = np.linalg.norm(detection.points - before, axis=1, keepdims=True) / (_MOTION * _window(track).side)
    kept = math.exp(-(time - track.time) / _SMOOTHING) * (1 - motion**2).clip(min=0)
    return replace(detection, points=detection.points + kept * (before - detection.points))
