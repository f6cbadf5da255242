"""Finding a micro-batch size that fits, after a step has run out of memory."""

import math

from accelvision_common.console import say
from accelvision_common.errors import RunError
from accelvision_common.training.plan import Phase
from accelvision_common.training.task import Task, batch_norms


def halve_micro_batch(task: Task, phase: Phase) -> int:
    """The next size to try, on one process. The task must be in the phase's training mode."""
    size = math.ceil(phase.micro_batch_size / 2)
    takes_batch_statistics = any(layer.training for layer in batch_norms(task))
    smallest_piece = phase.batch_size // math.ceil(phase.batch_size / size)
    if size == phase.micro_batch_size:
        raise RunError(
            "A step ran out of memory even with --micro-batch-size 1. Stop other work on the device, or use a lower "
            "--precision, smaller images or a smaller network."
        )
    if takes_batch_statistics and smallest_piece == 1:
        raise RunError(
            f"A step ran out of memory with {phase.micro_batch_size} samples at a time, and BatchNorm would learn "
            "poorly from single samples. Use a lower --precision, smaller images or a smaller network; or force "
            f"--micro-batch-size {size}."
        )
    effect = "BatchNorm takes its statistics over that many" if takes_batch_statistics else "gradients are accumulated"
    say(
        f"A step ran out of memory with {phase.micro_batch_size} samples at a time. Continuing with "
        f"--micro-batch-size {size}: each update still has {phase.batch_size} samples, and {effect}."
    )
    return size
