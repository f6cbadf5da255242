"""Where a photo's faces are: by its `detections/` file, or by the cascades that OpenCV carries in its package."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from accelvision_common.data.annotations import Frame
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.errors import UserError, require
from face3d.data.companions import DETECTIONS, Companions
from face3d.data.orientation import is_level
from face3d.data.photos import Label, placed
from face3d.data.points import PTS, read_points
from face3d.landmarks import COUNT, FIVE, Points, flaw

_LONGEST_SIDE = 1024  # a larger photo is searched at this size
_MIN_FACE = 32  # pixels
_BORDER = 0.15  # of the shorter side, added because a cascade's window must fit around a face
_MIN_VOTES = 12  # windows that see a face. In studio photos, true faces had at least 24, and other things under 10
_FIVE_IN_BOX = np.array([(0.33, 0.41), (0.67, 0.41), (0.5, 0.6), (0.36, 0.81), (0.64, 0.81)])
_PER_THREAD = threading.local()
_MISSING = (
    "Finding faces needs OpenCV with its cascades: install the extra `detect`, or opencv-contrib-python-headless. "
    "Or give each photo its five points in detections/, or pass --cropped."
)


def given_points(file: ImageFile, photo_size: tuple[int, int], companions: Companions) -> Points | None:
    """The 5 or 68 points, y down, in a photo's `detections/` file, if it has one."""
    path = companions.find(file.source, DETECTIONS, (".txt", PTS)) if isinstance(file.source, Path) else None
    if path is None:
        return None
    points = read_points(path, (len(FIVE), COUNT))
    if flaw(points, photo_size) or not is_level(points):  # perhaps found without the photo's EXIF rotation
        points = placed(Label(points, str(path), y_up=False), Frame.examine(file)[0])
    if reason := flaw(points, photo_size):
        raise BadSample(f"{path}: {reason}")
    return points


def checked_points(given: Any, photo_size: tuple[int, int]) -> Points:
    """The 5 or 68 points of a face, as a program gave them."""
    points = np.asarray(given.detach().cpu().double() if isinstance(given, Tensor) else given, np.float64)
    require(
        points.shape in ((len(FIVE), 2), (COUNT, 2)) and np.isfinite(points).all(),
        f"A face's points are finite numbers of shape (5, 2) or (68, 2), not {points.shape}.",
    )
    reason = flaw(points, photo_size)
    require(not reason, f"These are not a face's points: {reason}.")
    return points


def detect(photo: Image.Image) -> list[Points]:
    """With this thread's own `Detector`, since a cascade keeps the picture that it is searching."""
    if not hasattr(_PER_THREAD, "detector"):
        _PER_THREAD.detector = Detector()
    found: list[Points] = _PER_THREAD.detector(photo)
    return found


class Detector:
    """One cascade for frontal faces and one for each profile vote together, which covers the poses between them."""

    def __init__(self) -> None:
        try:
            import cv2.data
        except ImportError:
            raise UserError(_MISSING) from None
        files = [Path(cv2.data.haarcascades, f"haarcascade_{name}.xml") for name in ("frontalface_alt2", "profileface")]
        if not all(file.is_file() for file in files):  # from OpenCV 5 on, only the contrib packages have them
            raise UserError(_MISSING)
        self._frontal, self._profile = (cv2.CascadeClassifier(str(file)) for file in files)

    def __call__(self, photo: Image.Image) -> list[Points]:
        """A rough guess at the five points of each face, from the largest face down."""
        scale = min(_LONGEST_SIDE / max(photo.size), 1)
        if min(photo.size) * scale < _MIN_FACE:
            return []
        grey = ImageOps.scale(photo.convert("L"), scale)
        border = round(_BORDER * min(grey.size))
        pixels = np.pad(np.asarray(ImageOps.autocontrast(grey)), border, mode="edge")
        mirrored = _search(self._profile, pixels[:, ::-1].copy())
        mirrored[:, 0] = pixels.shape[1] - mirrored[:, 0] - mirrored[:, 2]
        boxes = _merged(np.concatenate([_search(self._frontal, pixels), _search(self._profile, pixels), mirrored]))
        boxes.sort(key=lambda box: -box[2])
        return [(box[:2] - border + box[2] * _FIVE_IN_BOX) / scale for box in boxes]


def _search(cascade: Any, pixels: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Rows of left, top, side and votes."""
    boxes, votes = cascade.detectMultiScale2(pixels, scaleFactor=1.1, minNeighbors=1, minSize=(_MIN_FACE,) * 2)
    return np.column_stack([np.reshape(boxes, (-1, 4))[:, :3], np.ravel(votes)]).astype(np.float64)


def _merged(found: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """The best box pools the votes of those like it, and silences those that are parts of it or hold it."""
    boxes = []
    found = found[np.lexsort((found[:, 1], found[:, 0], -found[:, 3]))]  # OpenCV's threads return them in any order
    while len(found):
        corners, sides, votes = found[:, :2], found[:, 2], found[:, 3]
        ends = corners + sides[:, None]
        shared = (np.minimum(ends, ends[0]) - np.maximum(corners, corners[0])).clip(min=0).prod(axis=1)
        alike = shared > 0.35 * (sides**2 + sides[0] ** 2 - shared)
        if votes[alike].sum() >= _MIN_VOTES:
            boxes.append(np.average(found[alike, :3], axis=0, weights=votes[alike]))
            alike |= shared > 0.5 * np.minimum(sides, sides[0]) ** 2
        found = found[~alike]
    return boxes
