"""The learning rate within a stage."""

from accelvision_common.training.schedules import cosine, step_warmup
from accelvision_common.training.task import Progress
from east.config import Config


def lr_factor(config: Config, progress: Progress) -> float:
    epochs = config.stage_epochs
    fraction = progress.epoch(epochs) / epochs if config.schedule == "cosine_by_epoch" else progress.fraction
    return step_warmup(progress, config.warmup) * cosine(fraction)
