"""Learning rate policies. As in the original, all but warmup change the rate once an epoch."""

import math

from accelvision_common.task import Progress
from face3d.config import ScheduleConfig

_DROP = 0.2
_WARMUP_SHARE = 0.05


def rate_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    if schedule.policy == "warmup":
        return min((progress.step + 1) / max(_WARMUP_SHARE * progress.steps, 1), 1) * (1 - progress.fraction)
    if schedule.policy == "plateau":
        return _DROP ** progress.plateaus()
    finished = schedule.first_epoch - 1 + progress.epoch(schedule.remaining_epochs)
    if schedule.policy == "step":
        return _DROP ** (finished // schedule.step_epochs)
    if schedule.policy == "cosine":
        return (1 + math.cos(math.pi * finished / schedule.epochs)) / 2
    return 1 - finished / schedule.epochs
