"""Learning rate policies. As in the original, the rate changes once an epoch."""

import math

from accelvision_common.task import Progress
from cyclegan.config import ScheduleConfig

_WARMUP_EPOCHS = 21
_PLATEAU_FACTOR = 0.2


def rate_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    epoch = schedule.first_epoch + progress.epoch(schedule.epochs)  # counted from 1
    return schedule.scale * _shape(schedule, epoch, progress)


def _shape(schedule: ScheduleConfig, epoch: int, progress: Progress) -> float:
    if schedule.policy == "step":
        return 0.1 ** ((epoch - 1) // schedule.step_epochs)
    if schedule.policy == "cosine":
        return (1 + math.cos(math.pi * (epoch - 1) / schedule.constant_epochs)) / 2
    if schedule.policy == "plateau":
        return _PLATEAU_FACTOR ** progress.plateaus()
    if schedule.policy == "warmup" and epoch <= _WARMUP_EPOCHS:
        return epoch / _WARMUP_EPOCHS
    return 1 - max(0, epoch - schedule.constant_epochs) / (schedule.decay_epochs + 1)
