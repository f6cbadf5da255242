"""AdvancedEAST: finds words or lines of text in pictures, as quadrilaterals.

The public names are `load`, `Config`, `PRESETS` and `east.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from accelvision_common.config import DeviceLike
from accelvision_common.lazy import submodules
from east.config import PRESETS, Config

if TYPE_CHECKING:
    from east.predict import TextDetector

__all__ = ["PRESETS", "Config", "load"]
__getattr__ = submodules(__name__, "train")


def load(model: str | Path, device: DeviceLike = "cpu") -> "TextDetector":
    """A predictor from a run folder, one of its checkpoints, a .safetensors file, or an original's checkpoint."""
    from east.predict import TextDetector  # brings torch, which `--help` must not wait for

    return TextDetector.load(model, device)
