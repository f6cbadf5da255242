"""A 3D face from one photo, learnt from photos and their landmarks alone.

The public names are `load`, `Config`, `PRESETS` and `face3d.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from accelvision_common.config import Device
from accelvision_common.lazy import submodules
from face3d.config import PRESETS, Config

if TYPE_CHECKING:
    from face3d.predict import Predictor

__all__ = ["PRESETS", "Config", "load"]
__getattr__ = submodules(__name__, "train")


def load(model: str | Path, face_model: str | Path | None = None, device: Device = "cpu") -> "Predictor":
    """A predictor from a run folder, one of its checkpoints, or a .safetensors file.

    `face_model` says where a licence-gated face model is, if it has moved since training or conversion.
    """
    from face3d.predict import Predictor  # brings torch, which `--help` must not wait for

    return Predictor.load(model, face_model, device)
