"""C3DPO: 3D shape from the 2D keypoints of single views, learned without 3D labels.

The public names are `load`, `evaluate`, `Config`, `PRESETS` and `c3dpo.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import lazy_loader

from accelvision_common.config import DeviceLike
from c3dpo.config import PRESETS, Config
from c3dpo.definition import TASK

if TYPE_CHECKING:
    from c3dpo.predict import PoseLifter

__all__ = ["PRESETS", "Config", "evaluate", "load"]
__getattr__ = lazy_loader.attach(__name__, ["train"])[0]  # or `python -m c3dpo.train` would load it twice

evaluate = TASK.evaluate


def load(model: str | Path, device: DeviceLike = "cpu") -> "PoseLifter":
    """A predictor from a run folder, a checkpoint, a .safetensors or .onnx file, or an original's checkpoint."""
    return cast("PoseLifter", TASK.load(model, device))
