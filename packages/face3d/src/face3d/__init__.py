"""3D face reconstruction from one image, trained on images and their landmarks alone.

The public names are `load`, `evaluate`, `Config`, `PRESETS` and `face3d.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import lazy_loader

from accelvision_common.config import DeviceLike
from face3d.config import PRESETS, Config
from face3d.definition import TASK

if TYPE_CHECKING:
    from face3d.predict import FaceReconstructor

__all__ = ["PRESETS", "Config", "evaluate", "load"]
__getattr__ = lazy_loader.attach(__name__, ["train"])[0]  # or `python -m face3d.train` would load it twice

evaluate = TASK.evaluate


def load(model: str | Path, face_model: str | Path | None = None, device: DeviceLike = "cpu") -> "FaceReconstructor":
    """A predictor from a run folder, one of its checkpoints, a .safetensors or .onnx file, or an original's file.

    `face_model` is the location of a licence-gated face model, if it has moved since training or conversion.
    """
    predictor = TASK.load(model, device, face_model=None if face_model is None else Path(face_model))
    return cast("FaceReconstructor", predictor.with_options(device=device))
