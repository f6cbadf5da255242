"""RefineNet: semantic segmentation, which gives every pixel a class.

The public names are `load`, `evaluate`, `Config`, `PRESETS` and `refinenet.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from accelvision_common.config.settings import DeviceLike
from accelvision_common.lazy import submodules
from refinenet.config import PRESETS, Config
from refinenet.definition import TASK

if TYPE_CHECKING:
    from refinenet.predict import Segmenter

__all__ = ["PRESETS", "Config", "evaluate", "load"]
__getattr__ = submodules(__name__, "train")

evaluate = TASK.evaluate


def load(model: str | Path, device: DeviceLike = "cpu") -> "Segmenter":
    """A predictor from a run folder, one of its checkpoints, a .safetensors file, or an original's checkpoint."""
    return cast("Segmenter", TASK.load(model, device))
