"""Learning rates over a run of several stages."""

from collections.abc import Sequence

from accelvision_common.training import Progress, linear, polynomial, step_decay, warmup
from refinenet.config import OptimizerConfig


def lr_factor(config: OptimizerConfig, epochs: Sequence[int], stage: int, progress: Progress) -> float:
    """`epochs` holds the length of each stage, and `progress` is that of `stage`."""
    before, total = sum(epochs[:stage]), sum(epochs)
    share_of_step = epochs[stage] / total / progress.steps
    done = before / total + progress.step * share_of_step
    rise = warmup(done + share_of_step, config.warmup)
    if config.schedule == "multistep":
        return rise * (config.factors[stage] if config.factors else step_decay(stage, 1, config.gamma))
    if config.schedule == "poly":
        return rise * polynomial(before + progress.epoch(epochs[stage]), total, config.gamma)
    return rise * linear(done)
