"""Learning rates over a run of several stages."""

from collections.abc import Sequence

from accelvision_common.task import Progress
from refinenet.config import OptimizerConfig


def rate_factor(config: OptimizerConfig, epochs: Sequence[int], stage: int, progress: Progress) -> float:
    """`epochs` holds the length of each stage, and `progress` is that of `stage`."""
    before, total = sum(epochs[:stage]), sum(epochs)
    share_of_step = epochs[stage] / total / progress.steps
    done = before / total + progress.step * share_of_step
    warmup = min((done + share_of_step) / config.warmup, 1) if config.warmup else 1
    if config.schedule == "multistep":
        return warmup * config.gamma**stage
    if config.schedule == "poly":
        return warmup * float((1 - (before + progress.epoch(epochs[stage])) / total) ** config.gamma)
    return warmup * (1 - done)
