"""Learning rate policies."""

from accelvision_common.task import Progress
from c3dpo.config import ScheduleConfig

_WARMUP, _DECAY = 0.02, 0.5  # shares of the length, under linear


def rate_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    if schedule.policy == "linear":
        return min((progress.step + 1) / (_WARMUP * progress.steps), 1, (1 - progress.fraction) / _DECAY)
    epoch = progress.epoch(schedule.epochs)
    return schedule.gamma ** sum(epoch >= milestone for milestone in schedule.milestones)
