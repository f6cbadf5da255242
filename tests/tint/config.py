from dataclasses import dataclass
from typing import ClassVar

from accelvision_common.config import TrainConfig

CLASSES = ("cold", "warm")


@dataclass(frozen=True, kw_only=True)
class Config(TrainConfig):
    task: ClassVar[str] = "tint"

    lr: float = 0.01
    """Learning rate."""
    width: int = 96
    """Features of the hidden layer."""


PRESETS = {"demo": Config(preset="demo", steps=50, batch_size=8), "paper": Config(batch_size=8)}
