"""Finds words or lines of text in images, straight or curved.

The public names are `load`, `evaluate`, `Config`, `PRESETS` and `east.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from accelvision_common.config.settings import DeviceLike
from accelvision_common.lazy import submodules
from east.config import PRESETS, Config
from east.definition import TASK

if TYPE_CHECKING:
    from east.predict import TextDetector

__all__ = ["PRESETS", "Config", "evaluate", "load"]
__getattr__ = submodules(__name__, "train")

evaluate = TASK.evaluate


def load(model: str | Path, device: DeviceLike = "cpu") -> "TextDetector":
    """A predictor from a run folder, a checkpoint, a .safetensors or .onnx file, or an original's checkpoint."""
    return cast("TextDetector", TASK.load(model, device))
