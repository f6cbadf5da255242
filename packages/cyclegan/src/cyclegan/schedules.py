"""Learning rate policies. As in the original, it changes once an epoch."""

from accelvision_common.training.schedules import cosine, linear, on_plateau, step_decay, warmup
from accelvision_common.training.task import Progress
from cyclegan.config import ScheduleConfig

_WARMUP_EPOCHS = 21


def lr_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    epoch = schedule.first_epoch + progress.epoch(schedule.epochs)  # counted from 1
    return schedule.scale * _shape(schedule, epoch, progress)


def _shape(schedule: ScheduleConfig, epoch: int, progress: Progress) -> float:
    if schedule.policy == "step":
        return step_decay(epoch - 1, schedule.step_epochs, 0.1)
    if schedule.policy == "cosine":
        return cosine(epoch - 1, schedule.constant_epochs)
    if schedule.policy == "plateau":
        return on_plateau(progress)
    if schedule.policy == "warmup" and epoch <= _WARMUP_EPOCHS:
        return warmup(epoch, _WARMUP_EPOCHS)
    return linear(max(0, epoch - schedule.constant_epochs), schedule.decay_epochs + 1)
