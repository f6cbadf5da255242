"""What a task's W&B dashboard shows. It is plain data, since the command line reads it before torch is imported."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Panels:
    """The entries are the task's own names, which the engine logs under a prefix."""

    scores: Sequence[str]
    """Logged as val/NAME."""
    losses: Sequence[str]
    """Logged as train/NAME and val/NAME."""
    optimizers: Sequence[str]
    """Logged as lr/NAME."""
    media: Sequence[str]
    """Whole keys: samples/NAME, masks/NAME or objects/NAME."""
    tables: Sequence[str] = ()
    """Groups of scores, logged as tables/NAME."""
