"""The cascades that OpenCV carries in its package."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from accelvision_common.errors import UserError
from face3d.detection.base import Detection

LONGEST_SIDE = 1024
"""A larger photo is searched at this size."""
_MIN_FACE = 32  # pixels
_BORDER = 0.15  # of the shorter side, added because a cascade's window must fit around a face
_MIN_VOTES = 12  # windows that see a face. In studio photos, true faces had at least 24, and other things under 10
_SIZE_STEP = 1.1  # between one size of window and the next
# A network corrects a box that is off, so a loose search takes fewer sizes, which halves its time and its votes.
_LOOSE_SIZE_STEP, _LOOSE_MIN_VOTES = 1.2, 6
_PIXELS_A_DOUBT = 160**2  # of the photo, for each box with fewer votes that it also gives
_FIVE_IN_BOX = np.array([(0.33, 0.41), (0.67, 0.41), (0.5, 0.6), (0.36, 0.81), (0.64, 0.81)])
_MISSING = (
    "Finding faces needs OpenCV with its cascades: install the extra `detect`, or opencv-contrib-python-headless. "
    "Or give each photo its five points in detections/, or pass --cropped."
)


class Cascades:
    """One cascade for frontal faces and one for each profile vote together, which covers the poses between them."""

    def __init__(self, loose: bool = False) -> None:
        """A `loose` search also gives the likeliest of the boxes that few windows saw, for a network to judge."""
        self._loose = loose
        self._size_step, self._min_votes = (_LOOSE_SIZE_STEP, _LOOSE_MIN_VOTES) if loose else (_SIZE_STEP, _MIN_VOTES)
        try:
            import cv2.data
        except ImportError:
            raise UserError(_MISSING) from None
        files = [Path(cv2.data.haarcascades, f"haarcascade_{name}.xml") for name in ("frontalface_alt2", "profileface")]
        if not all(file.is_file() for file in files):  # from OpenCV 5 on, only the contrib packages have them
            raise UserError(_MISSING)
        self._frontal, self._profile = (cv2.CascadeClassifier(str(file)) for file in files)

    def __call__(self, photo: Image.Image) -> list[Detection]:
        """A rough guess at the five points of each face, from the largest face down."""
        scale = min(LONGEST_SIDE / max(photo.size), 1)
        if min(photo.size) * scale < _MIN_FACE:
            return []
        grey = ImageOps.scale(photo.convert("L"), scale)
        border = round(_BORDER * min(grey.size))
        pixels = np.pad(np.asarray(ImageOps.autocontrast(grey)), border, mode="edge")
        mirrored = _search(self._profile, pixels[:, ::-1].copy(), self._size_step)
        mirrored[:, 0] = pixels.shape[1] - mirrored[:, 0] - mirrored[:, 2]
        found = [_search(cascade, pixels, self._size_step) for cascade in (self._frontal, self._profile)]
        boxes, doubtful = _merged(np.concatenate([*found, mirrored]), self._min_votes)
        boxes += doubtful[: pixels.size // _PIXELS_A_DOUBT] if self._loose else []
        boxes.sort(key=lambda box: -box[2])
        return [
            Detection((box[:2] - border + box[2] * _FIVE_IN_BOX) / scale, float(1 - 0.5 ** (box[3] / self._min_votes)))
            for box in boxes
        ]


def _search(cascade: Any, pixels: NDArray[np.uint8], size_step: float) -> NDArray[np.float64]:
    """Rows of left, top, side and votes."""
    boxes, votes = cascade.detectMultiScale2(pixels, scaleFactor=size_step, minNeighbors=1, minSize=(_MIN_FACE,) * 2)
    return np.column_stack([np.reshape(boxes, (-1, 4))[:, :3], np.ravel(votes)]).astype(np.float64)


def _merged(found: NDArray[np.float64], min_votes: int) -> tuple[list[NDArray[np.float64]], list[NDArray[np.float64]]]:
    """Those with enough votes, and the others, each from the best down.

    The best box pools the votes of those like it. With enough, it silences those that are parts of it or hold it.
    """
    boxes, doubtful = [], []
    found = found[np.lexsort((found[:, 1], found[:, 0], -found[:, 3]))]  # OpenCV's threads return them in any order
    while len(found):
        corners, sides, votes = found[:, :2], found[:, 2], found[:, 3]
        ends = corners + sides[:, None]
        shared = (np.minimum(ends, ends[0]) - np.maximum(corners, corners[0])).clip(min=0).prod(axis=1)
        alike = shared > 0.35 * (sides**2 + sides[0] ** 2 - shared)
        box = np.append(np.average(found[alike, :3], axis=0, weights=votes[alike]), votes[alike].sum())
        if box[3] < min_votes:
            doubtful.append(box)
        else:
            boxes.append(box)
            alike |= shared > 0.5 * np.minimum(sides, sides[0]) ** 2
        found = found[~alike]
    return boxes, doubtful
