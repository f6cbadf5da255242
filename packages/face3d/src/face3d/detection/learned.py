"""Learned face detectors: OpenCV's YuNet, and dlib's two."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from accelvision_common.errors import UserError
from face3d.detection.base import Detection

_YUNET_SIDE = 640  # images are reduced to this longer side, since YuNet detects faces of up to 300 pixels
_YUNET_THRESHOLD, _LOOSE_YUNET_THRESHOLD = 0.8, 0.4
DLIB_SIDE = 800  # images are resized to this longer side, since dlib detects faces of 80 pixels or more
_LOOSE_DLIB_THRESHOLD = -0.4
_FIVE_IN_HOG_BOX = np.array([(0.32, 0.32), (0.68, 0.32), (0.5, 0.53), (0.35, 0.75), (0.65, 0.75)])
_FIVE_IN_MMOD_BOX = np.array([(0.31, 0.38), (0.69, 0.38), (0.5, 0.6), (0.34, 0.84), (0.66, 0.84)])


class YuNet:
    def __init__(self, path: Path, loose: bool) -> None:
        try:
            import cv2
        except ImportError:
            raise UserError(f"{path.name} is run by OpenCV, which comes with the extra `detect`.") from None
        try:
            threshold = _LOOSE_YUNET_THRESHOLD if loose else _YUNET_THRESHOLD
            self._network = cv2.FaceDetectorYN.create(str(path), "", (32, 32), threshold)
            self(Image.new("RGB", (32, 32)))
        except cv2.error:
            raise UserError(f"{path} is missing, or is not OpenCV's face_detection_yunet.") from None

    def __call__(self, image: Image.Image) -> list[Detection]:
        pixels, scale = resized(image, min(max(image.size), _YUNET_SIDE))
        self._network.setInputSize(pixels.shape[1::-1])
        found = self._network.detect(np.ascontiguousarray(pixels[..., ::-1]))[1]
        rows = sorted([] if found is None else found, key=lambda row: -row[3])  # a box, five points and a score
        return [Detection((row[4:14].reshape(5, 2) + 0.5) * scale - 0.5, float(row[14])) for row in rows]


class DlibDetector:
    """dlib's built-in HOG detector, or the network in `path`."""

    def __init__(self, path: Path | None = None, loose: bool = False) -> None:
        dlib, self._threshold = import_dlib(), _LOOSE_DLIB_THRESHOLD if loose else 0.0
        try:
            self._hog = dlib.get_frontal_face_detector() if path is None else None
            self._network = None if path is None else dlib.cnn_face_detection_model_v1(str(path))
        except RuntimeError:
            raise UserError(f"{path} is missing, or is not dlib's mmod_human_face_detector.dat.") from None

    def __call__(self, image: Image.Image) -> list[Detection]:
        pixels, scale = resized(image, DLIB_SIDE)
        five = _FIVE_IN_MMOD_BOX if self._hog is None else _FIVE_IN_HOG_BOX
        return [
            Detection(((box.left(), box.top()) + box.width() * five) * scale, confidence)
            for box, confidence in self.boxes(pixels)
        ]

    def boxes(self, pixels: np.ndarray) -> list[tuple[Any, float]]:
        """dlib's rectangles, largest first, with a logistic confidence that is 0.5 at dlib's own threshold."""
        if self._hog is not None:
            scored = list(zip(*self._hog.run(pixels, 0, self._threshold)[:2], strict=True))
        else:
            scored = [(one.rect, one.confidence) for one in self._network(pixels)]  # type: ignore[misc]
        return sorted(((box, (1 + math.tanh(2 * score)) / 2) for box, score in scored), key=lambda one: -one[0].area())


def import_dlib() -> Any:
    try:
        import dlib
    except ImportError:
        raise UserError("This needs dlib, which comes with the extra `label`.") from None
    return dlib


def resized(image: Image.Image, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The resized pixels (H, W, 3), and the factors along x and y that map them back to the image."""
    size = [max(round(side * longest / max(image.size)), 1) for side in image.size]
    return np.array(image.resize(size, Image.Resampling.BICUBIC)), np.divide(image.size, size)
