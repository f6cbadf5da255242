"""Converts a recipe's epochs, --steps and --epochs into the number of steps of each stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise

from accelvision_common.config.settings import TrainConfig
from accelvision_common.console import say
from accelvision_common.errors import require
from accelvision_common.training.task import Stage


@dataclass(frozen=True)
class Phase:
    """A stage with its position in the run and its final batch sizes."""

    index: int
    stage: Stage
    start: int
    steps: int
    batch_size: int
    micro_batch_size: int
    clip_norm: float | None

    @property
    def end(self) -> int:
        return self.start + self.steps


def make_plan(stages: Sequence[Stage], config: TrainConfig, world_size: int, stored: Sequence[int] = ()) -> list[Phase]:
    """The run's phases, without the empty ones.

    `stored` holds the stage lengths of a run being resumed. They are kept, except that the last may grow.
    """
    batch_sizes = [_batch_size(stage, config, world_size) for stage in stages]
    lengths = _lengths(stages, batch_sizes, config)
    if stored:
        extra = sum(lengths) - sum(stored)
        require(
            extra >= 0,
            f"This run is {sum(stored)} steps long, and cannot be shortened to {sum(lengths)}. "
            "Use --stop-after to end it early, or --restart to begin again.",
        )
        lengths = [*stored[:-1], stored[-1] + extra]
    plan = []
    for index, (stage, batch_size, steps) in enumerate(zip(stages, batch_sizes, lengths, strict=True)):
        limits = (math.ceil(batch_size / world_size), config.micro_batch_size, stage.samples.max_batch_size)
        micro_batch_size = min(limit for limit in limits if limit)
        clip_norm = stage.clip_norm if config.clip_norm is None else config.clip_norm
        plan.append(Phase(index, stage, sum(lengths[:index]), steps, batch_size, micro_batch_size, clip_norm))
    return [phase for phase in plan if phase.steps]


def _batch_size(stage: Stage, config: TrainConfig, world_size: int) -> int:
    if config.batch_size is not None:
        require(
            config.batch_size >= world_size,
            f"--batch-size counts all devices, so {world_size} processes need at least {world_size}, "
            f"not {config.batch_size}. Raise it, or start fewer processes.",
        )
        return config.batch_size
    if stage.batch_size < world_size:
        say(f"Raising the batch size of {stage.name} from {stage.batch_size} to {world_size}, one per process.")
    return max(stage.batch_size, world_size)


def _lengths(stages: Sequence[Stage], batch_sizes: Sequence[int], config: TrainConfig) -> list[int]:
    recipe = [
        Fraction(stage.epochs * len(stage.samples), size) for stage, size in zip(stages, batch_sizes, strict=True)
    ]
    if config.steps is not None:
        scale = config.steps / sum(recipe, Fraction())
    elif config.epochs is not None:
        scale = Fraction(config.epochs, sum(stage.epochs for stage in stages))
    else:
        scale = Fraction(1)
    # Rounded down, so that in a very short run it is the early stages that are left empty.
    ends = [math.floor(end * scale) for end in accumulate(recipe)]
    ends[-1] = math.ceil(sum(recipe) * scale)
    lengths = [end - start for start, end in pairwise([0, *ends])]
    for index, stage in enumerate(stages[:-1]):
        missing = min(min(stage.min_steps, ends[-1] // 4) - lengths[index], lengths[-1] - 1)
        if missing > 0:
            lengths[index], lengths[-1] = lengths[index] + missing, lengths[-1] - missing
    return lengths
