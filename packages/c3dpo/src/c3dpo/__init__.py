"""C3DPO: 3D shape from the 2D keypoints of single views, learnt without 3D labels.

The public names are `load`, `Config`, `PRESETS` and `c3dpo.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from accelvision_common.config import DeviceLike
from accelvision_common.lazy import submodules
from c3dpo.config import PRESETS, Config

if TYPE_CHECKING:
    from c3dpo.predict import PoseLifter

__all__ = ["PRESETS", "Config", "load"]
__getattr__ = submodules(__name__, "train")


def load(model: str | Path, device: DeviceLike = "cpu") -> "PoseLifter":
    """A predictor from a run folder, one of its checkpoints, a .safetensors file, or an original's checkpoint."""
    from c3dpo.predict import PoseLifter  # brings torch, which `--help` must not wait for

    return PoseLifter.load(model, device)
