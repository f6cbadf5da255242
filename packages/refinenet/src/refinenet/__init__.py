"""RefineNet: semantic segmentation, which gives every pixel a class.

The public names are `load`, `Config`, `PRESETS` and `refinenet.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from accelvision_common.config import DeviceLike
from accelvision_common.lazy import submodules
from refinenet.config import PRESETS, Config

if TYPE_CHECKING:
    from refinenet.predict import Segmenter

__all__ = ["PRESETS", "Config", "load"]
__getattr__ = submodules(__name__, "train")


def load(model: str | Path, device: DeviceLike = "cpu") -> "Segmenter":
    """A predictor from a run folder, one of its checkpoints, a .safetensors file, or an original's checkpoint."""
    from refinenet.predict import Segmenter  # brings torch, which `--help` must not wait for

    return Segmenter.load(model, device)
