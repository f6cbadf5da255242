"""What --detector takes."""

import threading
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from accelvision_common.errors import require
from face3d.detection.base import Detection
from face3d.detection.cascades import Cascades
from face3d.detection.learned import DlibDetector, YuNet

Detector = Callable[[Image.Image], list[Detection]]
"""Gives each face of a photo, from the largest down."""

_PER_THREAD = threading.local()


def detector(name: str | None, loose: bool = False) -> Detector:
    """This thread's own, since each keeps the image that it searches. A `loose` one leaves doubts to a network."""
    made: dict[tuple[str | None, bool], Detector] = vars(_PER_THREAD).setdefault("detectors", {})
    if (name, loose) not in made:
        made[name, loose] = _make(name, loose)
    return made[name, loose]


def _make(name: str | None, loose: bool) -> Detector:
    if name is None:
        return Cascades(loose)
    if name == "dlib":
        return DlibDetector(None, loose)
    path = Path(name).expanduser()
    kinds = "YuNet's .onnx file, dlib, or dlib's mmod_human_face_detector.dat"
    require(path.suffix.lower() in (".onnx", ".dat"), f"--detector takes {kinds}, and not {name}.")
    return (YuNet if path.suffix.lower() == ".onnx" else DlibDetector)(path, loose)
