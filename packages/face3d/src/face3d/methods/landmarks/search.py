"""Finding faces with the landmark network: it judges rough windows, and moves each onto the face that it sees."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from PIL import Image, ImageOps

from face3d.detection.base import Detection
from face3d.geometry.landmarks import MIRRORED
from face3d.geometry.windows import Window, transformed

Network = Callable[[Sequence[Image.Image]], np.ndarray]
"""From crops to their outputs (N, 68, 4)."""

_DOUBTS = (0.05, 0.2)  # the confidence that a window needs after each rough pass
_MIN_CONFIDENCE = 0.5
_MAX_ERROR = 0.05  # of the side, as the network expects it on average. Beyond it, nothing was recognised
_MIN_SIDE = 16  # pixels
_SAME_FACE = 0.35  # of the larger side, between the centres of two windows
_FINAL_VIEWS = ((0.96, False), (0.96, True), (1.05, False), (1.05, True))  # scale, and whether mirrored
_PORTRAIT_SIDES = (1.0, 0.6)  # of the photo's shorter side
_PORTRAIT_STEP = 0.35  # of the window's side, at most
_MAX_PORTRAITS_IN_A_ROW = 7


class FaceFinder:
    def __init__(self, network: Network, size: int) -> None:
        self._network, self._size = network, size

    def search(self, photo: Image.Image, windows: Sequence[Window]) -> list[Detection]:
        """The faces in or near any of `windows`, each once, from the largest down."""
        for doubt in _DOUBTS:
            windows = self._move(photo, windows, doubt)
        return self._confirm(photo, windows)

    def follow(self, photo: Image.Image, windows: Sequence[Window]) -> list[Detection]:
        """The same, for the windows that faces had in the frame before."""
        return self._confirm(photo, self._move(photo, windows, _DOUBTS[-1]))

    def _move(self, photo: Image.Image, windows: Sequence[Window], min_confidence: float) -> list[Window]:
        return [Window.of(one.points) for one in _distinct(self._look(photo, windows), min_confidence)]

    def _confirm(self, photo: Image.Image, windows: Sequence[Window]) -> list[Detection]:
        found = _distinct([self._measure(photo, window) for window in windows], _MIN_CONFIDENCE)
        clear = [one for one in found if _relative_error(one) < _MAX_ERROR]
        return sorted(clear, key=lambda one: -Window.of(one.points).side)

    def settle(self, photo: Image.Image, window: Window) -> Detection:
        """The face that is known to be in or near `window`, however doubtful it looks."""
        [rough] = self._look(photo, [window])
        return self._measure(photo, Window.of(rough.points))

    def _look(self, photo: Image.Image, windows: Sequence[Window]) -> list[Detection]:
        crops = [window.cut(photo, self._size) for window in windows]
        return list(map(self._in_photo, self._network(crops), windows)) if crops else []

    def _measure(self, photo: Image.Image, window: Window) -> Detection:
        """The mean over a few views, whose errors partly cancel."""
        views = [(window.moved(scale=scale), mirrored) for scale, mirrored in _FINAL_VIEWS]
        crops = [view.cut(photo, self._size) for view, _ in views]
        crops = [ImageOps.mirror(crop) if mirrored else crop for crop, (_, mirrored) in zip(crops, views, strict=True)]
        seen = []
        for output, (view, mirrored) in zip(self._network(crops), views, strict=True):
            if mirrored:
                output = output[MIRRORED] * (-1, 1, 1, 1) + (self._size - 1, 0, 0, 0)
            seen.append(self._in_photo(output, view))
        return Detection(
            np.mean([one.points for one in seen], axis=0),
            float(np.mean([one.confidence for one in seen])),
            np.mean([one.errors for one in seen], axis=0),  # type: ignore[arg-type]
        )

    def _in_photo(self, output: np.ndarray, window: Window) -> Detection:
        points = transformed(output[:, :2], window.matrix(self._size))
        return Detection(points, float(output[0, 3]), output[:, 2] * window.side / self._size)


def portrait_windows(size: tuple[int, int]) -> list[Window]:
    """Enough to come near any face that is large in a photo of this size, whether a detector sees it or not."""

    def centres(length: int, side: float) -> np.ndarray:
        count = min(1 + math.ceil((length - side) / (_PORTRAIT_STEP * side) - 0.25), _MAX_PORTRAITS_IN_A_ROW)
        return (length - 1) / 2 + np.linspace(-0.5, 0.5, count) * (length - side) * (count > 1)

    sides = [share * min(size) for share in _PORTRAIT_SIDES if share * min(size) >= _MIN_SIDE]
    return [Window(complex(x, y), side) for side in sides for x, y in product(*(centres(one, side) for one in size))]


def are_one_face(first: Window, second: Window) -> bool:
    return abs(first.centre - second.centre) < _SAME_FACE * max(first.side, second.side)


def _distinct(detections: Sequence[Detection], min_confidence: float) -> list[Detection]:
    """Of those that are one face, the one that the network is surest of."""
    usable = [one for one in detections if one.confidence >= min_confidence and np.isfinite(one.points).all()]
    kept: list[tuple[Detection, Window]] = []
    for one in sorted(usable, key=_doubt):
        window = Window.of(one.points)
        if window.side >= _MIN_SIDE and not any(are_one_face(window, other) for _, other in kept):
            kept.append((one, window))
    return [one for one, _ in kept]


def _doubt(detection: Detection) -> float:
    return _relative_error(detection) / detection.confidence


def _relative_error(detection: Detection) -> float:
    """What the network expects, as a share of the window's side."""
    assert detection.errors is not None
    return float(detection.errors.mean()) / Window.of(detection.points).side
