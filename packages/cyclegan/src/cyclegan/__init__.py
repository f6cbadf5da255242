"""CycleGAN: translation between two kinds of picture, learnt without pairs.

The public names are `load`, `Config`, `PRESETS` and `cyclegan.train.train`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from accelvision_common.config import DeviceLike
from accelvision_common.lazy import submodules
from cyclegan.config import PRESETS, Config, Direction

if TYPE_CHECKING:
    from cyclegan.predict import Translator

__all__ = ["PRESETS", "Config", "load"]
__getattr__ = submodules(__name__, "train")


def load(model: str | Path, direction: Direction | None = None, device: DeviceLike = "cpu") -> "Translator":
    """A predictor from a run folder, one of its checkpoints, a .safetensors file, or an original's checkpoint.

    `direction` is AtoB unless given, or unless the model was converted from a B-to-A generator.
    """
    from cyclegan.predict import Translator  # brings torch, which `--help` must not wait for

    return Translator.load(model, device, direction=direction)
