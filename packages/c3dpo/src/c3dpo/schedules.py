"""Learning rate policies."""

from accelvision_common.training.schedules import linear, multistep, step_warmup
from accelvision_common.training.task import Progress
from c3dpo.config_groups import ScheduleConfig

_WARMUP, _DECAY = 0.02, 0.5  # shares of the length, under linear


def lr_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    if schedule.policy == "linear":
        return min(step_warmup(progress, _WARMUP), linear(progress.fraction) / _DECAY)
    return multistep(progress.epoch(schedule.epochs), schedule.milestones, schedule.gamma)
