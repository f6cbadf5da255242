"""Builds the detector that --detector names."""

import threading
from pathlib import Path

from accelvision_common.errors import require
from face3d.detection.base import Detector
from face3d.detection.cascades import Cascades
from face3d.detection.learned import DlibDetector, YuNet

_PER_THREAD = threading.local()


def detector(name: str | None, loose: bool = False) -> Detector:
    """Each thread gets its own, because detectors are not thread-safe. A `loose` one also returns weak boxes."""
    cached: dict[tuple[str | None, bool], Detector] = vars(_PER_THREAD).setdefault("detectors", {})
    if (name, loose) not in cached:
        cached[name, loose] = _make(name, loose)
    return cached[name, loose]


def _make(name: str | None, loose: bool) -> Detector:
    if name is None:
        return Cascades(loose)
    if name == "dlib":
        return DlibDetector(None, loose)
    path = Path(name).expanduser()
    kinds = "YuNet's .onnx file, dlib, or dlib's mmod_human_face_detector.dat"
    require(path.suffix.lower() in (".onnx", ".dat"), f"--detector takes {kinds}, not {name}.")
    return (YuNet if path.suffix.lower() == ".onnx" else DlibDetector)(path, loose)
