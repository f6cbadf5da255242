"""The learning rate within a stage."""

import math

from accelvision_common.task import Progress
from east.config import Config


def rate_factor(config: Config, progress: Progress) -> float:
    epochs = config.stage_epochs
    fraction = progress.epoch(epochs) / epochs if config.schedule == "cosine_by_epoch" else progress.fraction
    rise = min((progress.step + 1) / (config.warmup * progress.steps), 1) if config.warmup else 1
    return rise * (1 + math.cos(math.pi * fraction)) / 2
