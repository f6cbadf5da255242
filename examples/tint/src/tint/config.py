from dataclasses import dataclass
from typing import ClassVar

from accelvision_common.api import TrainConfig

CLASSES = ("cold", "warm")
SIZE = (8, 8)  # the network's input size, in pixels


@dataclass(frozen=True, kw_only=True)
class Config(TrainConfig):
    task: ClassVar[str] = "tint"

    lr: float = 0.01
    """Learning rate."""
    width: int = 96
    """The number of features in the hidden layer."""


PRESETS = {"demo": Config(preset="demo", steps=50, batch_size=8), "paper": Config(batch_size=8)}
