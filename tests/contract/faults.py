"""Injected faults and spies. Each takes a `pytest.MonkeyPatch` last, and works in this process or in a job."""

import itertools
import os
import resource
import signal
from pathlib import Path

import torch
from accelerate.utils import GradScalerKwargs
from torch import nn

from accelvision_common.devices import runtime
from accelvision_common.training.evaluation import measure as evaluation
from accelvision_common.training.sampler import Stream
from accelvision_common.training.step.updater import Updater


def _rank():
    return int(os.environ.get("RANK", 0))


def kill_at_flush(count, patch):
    """SIGKILL in the middle of writing: every file is flushed before its rename, and its folder after."""
    flushes, flush = itertools.count(1), os.fsync
    patch.setattr(
        os, "fsync", lambda file: os.kill(os.getpid(), signal.SIGKILL) if next(flushes) == count else flush(file)
    )


def kill_rank(rank, at_update, patch):
    updates, update = itertools.count(1), Updater.update

    def fatal(*arguments):
        if next(updates) == at_update and _rank() == rank:
            os.kill(os.getpid(), signal.SIGKILL)
        return update(*arguments)

    patch.setattr(Updater, "update", fatal)


def small_disk(patch):
    """The system refuses to let any file grow past the size of a log."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))


def poison(updates, patch, rank=0):
    """In these updates, counted from 1, every layer with weights outputs NaN."""
    counter, update = itertools.count(1), Updater.update

    def spoil(module, inputs, output):
        return output * torch.nan if isinstance(module, nn.Conv2d | nn.Linear) else None

    def poisoned(*arguments):
        if next(counter) not in updates or _rank() != rank:
            return update(*arguments)
        with nn.modules.module.register_module_forward_hook(spoil):
            return update(*arguments)

    patch.setattr(Updater, "update", poisoned)


def loss_scaler(patch):
    """fp16's loss scaling, which Accelerate sets up only on an accelerator."""
    create = runtime.Accelerator

    def scaled(**options):
        accelerator = create(**options)
        accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
        return accelerator

    patch.setattr(runtime, "Accelerator", scaled)


def small_loss_scale(patch):
    """Under fp16, start at a scale that does not overflow."""
    create = runtime.Accelerator

    def scaled(kwargs_handlers, **options):
        return create(kwargs_handlers=[*kwargs_handlers, GradScalerKwargs(init_scale=16.0)], **options)

    patch.setattr(runtime, "Accelerator", scaled)


def note_samples(file, patch):
    """Append a line to `file` for each sample that an update is given."""
    keys = Stream._keys

    def noted(stream, step, slots):
        drawn = keys(stream, step, slots)
        with Path(file).open("a") as notes:
            notes.write("".join(f"{step} {key}\n" for key in drawn))
        return drawn

    patch.setattr(Stream, "_keys", noted)


def score_in_batches_of(size, patch):
    measure = evaluation.measure

    def resized(job, validate, samples, stop, **options):
        samples.eval_batch_size = size
        return measure(job, validate, samples, stop, **options)

    patch.setattr(evaluation, "measure", resized)
