"""Learning rate policies. As in the original, the rate changes once an epoch."""

import math
from collections.abc import Sequence

from accelvision_common.task import Progress
from cyclegan.config import ScheduleConfig

_WARMUP_EPOCHS = 21
_PLATEAU_FACTOR, _PLATEAU_THRESHOLD, _PLATEAU_PATIENCE = 0.2, 0.01, 5


def rate_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    epoch = schedule.first_epoch + progress.epoch(schedule.epochs)  # counted from 1
    return schedule.scale * _shape(schedule, epoch, progress.scores)


def _shape(schedule: ScheduleConfig, epoch: int, scores: Sequence[float]) -> float:
    if schedule.policy == "step":
        return 0.1 ** ((epoch - 1) // schedule.step_epochs)
    if schedule.policy == "cosine":
        return (1 + math.cos(math.pi * (epoch - 1) / schedule.constant_epochs)) / 2
    if schedule.policy == "plateau":
        return _PLATEAU_FACTOR ** _plateaus(scores)
    if schedule.policy == "warmup" and epoch <= _WARMUP_EPOCHS:
        return epoch / _WARMUP_EPOCHS
    return 1 - max(0, epoch - schedule.constant_epochs) / (schedule.decay_epochs + 1)


def _plateaus(scores: Sequence[float]) -> int:
    """How often the validation score has failed to fall for longer than the patience allows."""
    best, waited, count = math.inf, 0, 0
    for score in scores:
        if score < best * (1 - math.copysign(_PLATEAU_THRESHOLD, best)):  # an unbiased KID can be negative
            best, waited = score, 0
        elif (waited := waited + 1) > _PLATEAU_PATIENCE:
            count, waited = count + 1, 0
    return count
