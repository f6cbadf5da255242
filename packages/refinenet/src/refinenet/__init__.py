"""RefineNet: semantic segmentation, which gives every pixel a class.

The public names are `load`, `evaluate`, `Config`, `PRESETS` and `refinenet.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import lazy_loader

from accelvision_common.config import DeviceLike
from refinenet.config import Config
from refinenet.definition import TASK
from refinenet.presets import PRESETS

if TYPE_CHECKING:
    from refinenet.predict import Segmenter

__all__ = ["PRESETS", "Config", "evaluate", "load"]
__getattr__ = lazy_loader.attach(__name__, ["train"])[0]  # or `python -m refinenet.train` would load it twice

evaluate = TASK.evaluate


def load(model: str | Path, device: DeviceLike = "cpu") -> "Segmenter":
    """A predictor from a run folder, a checkpoint, a .safetensors or .onnx file, or an original's checkpoint."""
    return cast("Segmenter", TASK.load(model, device))
