"""Learning rate policies. As in the original, all but warmup change it once an epoch."""

from accelvision_common.training.schedules import cosine, linear, on_plateau, step_decay, step_warmup
from accelvision_common.training.task import Progress
from face3d.config import ScheduleConfig

_DROP = 0.2
_WARMUP_SHARE = 0.05


def lr_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    if schedule.policy == "warmup":
        return step_warmup(progress, _WARMUP_SHARE) * linear(progress.fraction)
    if schedule.policy == "plateau":
        return on_plateau(progress)
    finished = schedule.first_epoch - 1 + progress.epoch(schedule.remaining_epochs)
    if schedule.policy == "step":
        return step_decay(finished, schedule.step_epochs, _DROP)
    if schedule.policy == "cosine":
        return cosine(finished, schedule.epochs)
    return linear(finished, schedule.epochs)
