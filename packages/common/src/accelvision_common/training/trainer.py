"""The training loop."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from accelvision_common.config.settings import TrainConfig
from accelvision_common.data.samples import Batch, Data, Samples, fixed_keys
from accelvision_common.data.splits.index import spread
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import RunError
from accelvision_common.tracking.figures import Picture
from accelvision_common.tracking.monitor import Monitor
from accelvision_common.training.checkpointing import CheckpointManager
from accelvision_common.training.early_stopping import is_out_of_patience
from accelvision_common.training.evaluation.intervals import intervals
from accelvision_common.training.evaluation.measure import EvaluationInterrupted, measure
from accelvision_common.training.loader import load
from accelvision_common.training.outcome_queue import OutcomeQueue
from accelvision_common.training.plan import Phase
from accelvision_common.training.sampler import Stream
from accelvision_common.training.signals import StopRequest
from accelvision_common.training.state import ResumableState
from accelvision_common.training.step.micro_batches import halve_micro_batch
from accelvision_common.training.step.profiling import profiling
from accelvision_common.training.step.updater import StepOutOfMemory, Updater
from accelvision_common.training.task import Progress
from accelvision_common.training.weights import swapped

_DRAWN_SAMPLES = 8


class Trainer:
    def __init__(
        self,
        config: TrainConfig,
        runtime: Runtime,
        data: Data,
        plan: Sequence[Phase],
        state: ResumableState,
        checkpoints: CheckpointManager,
        monitor: Monitor,
        stop: StopRequest,
    ) -> None:
        self.config, self.runtime, self.data, self.plan = config, runtime, data, plan
        self.state, self.task, self.trainer_state = state, state.task, state.trainer_state
        self.checkpoints, self.monitor, self.stop = checkpoints, monitor, stop
        self.total = plan[-1].end
        self._started = time.monotonic() - self.trainer_state.seconds
        self._saved_step = self.trainer_state.step
        self._outcomes = OutcomeQueue(self.trainer_state, config.seed)

    def run(self) -> bool:
        """Train to the end, or until asked to stop. Returns whether it ended, which --patience can bring forward."""
        reached = next(phase for phase in self.plan if self.trainer_state.step <= phase.end)
        self.task.begin_stage(reached.index)
        if not self.trainer_state.reported:
            self._report(reached)
        last = min(self.config.stop_after or self.total, self.total)
        folder = self.checkpoints.run.profile if self.config.profile and self.runtime.is_main else None
        with profiling(folder, self.runtime.device, last - self.trainer_state.step) as profile_step:
            for phase in self.plan:
                while not self._should_stop and self.trainer_state.step < min(phase.end, last):
                    fitted = self._fitted(phase)
                    try:
                        self._train(fitted, last, profile_step)
                    except StepOutOfMemory:
                        self._lower_micro_batch(fitted)
        return (self.trainer_state.step == self.total or self._is_out_of_patience) and self.trainer_state.reported

    @property
    def _is_out_of_patience(self) -> bool:
        return is_out_of_patience(self.config, self.trainer_state.stale_validations)

    @property
    def _should_stop(self) -> bool:
        """Whether a process asked to stop, a signal cut a validation short, or --patience ended the run."""
        return self._outcomes.stop_requested or not self.trainer_state.reported or self._is_out_of_patience

    def _train(self, phase: Phase, last: int, profile_step: Callable[[], None]) -> None:
        """Run a phase up to the run's step `last` at most, or until it should stop."""
        config, state, updater = self.config, self.trainer_state, self._begin(phase)
        stream = Stream(phase, config.seed, self.runtime.rank, self.runtime.world_size)
        steps = range(state.step - phase.start, min(phase.end, last) - phase.start)
        saves = (config.save_every, config.keep_every)

        with closing(load(stream.__getitem__, steps, phase.stage.samples, self.runtime, config.workers)) as updates:
            for step, batches in enumerate(self.monitor.timed(updates), steps.start):
                stop = self.stop.pending()
                outcome = updater.update(batches, Progress(step, phase.steps, state.goal_scores), stop)

                # All ranks must wait at the same steps, so among several a stop counts only once it is in an outcome.
                is_due = step == steps[-1] or self._due(
                    phase.start + step + 1, config.log_every, config.eval_every, *saves
                )
                wait = is_due or not updater.runs_ahead or (stop and self.runtime.world_size == 1)
                is_counted = self._outcomes.add(outcome, phase, wait)
                self.monitor.step(self._outcomes.losses)
                profile_step()
                if not is_counted:
                    continue

                if self._log_and_validate(phase):
                    updater.enter_training_mode()
                if self._should_stop or state.step == last or self._due(state.step, *saves):
                    self._save()
                if self._should_stop:
                    return

    def _begin(self, phase: Phase) -> Updater:
        self.runtime.broadcast(self.task.statistics())  # what a task derives from its networks is then alike for all
        self.task.begin_stage(phase.index)
        updater = Updater(self.task, phase, self.runtime, self.config, self.state.average)
        inherit = self.trainer_state.step > phase.start or phase.stage.keep_optimizers
        self.state.use_optimizers(updater.optimizers, inherit)
        if self.state.average:
            self.state.average.follow(self.task, self.trainer_state.step - self.trainer_state.skipped)
        self.monitor.begin_stage(phase.stage.name if len(self.plan) > 1 else None, phase.batch_size)
        return updater

    def _fitted(self, phase: Phase) -> Phase:
        return replace(
            phase, micro_batch_size=min(phase.micro_batch_size, self._memory_limit(phase) or phase.batch_size)
        )

    def _memory_limit(self, phase: Phase) -> int | None:
        """The most samples that the device is known to take at once: the user's word, or else what was found."""
        return self.config.micro_batch_size or self.trainer_state.micro_batch_sizes.get(str(phase.index))

    def _lower_micro_batch(self, phase: Phase) -> None:
        """Prepare to repeat the update that ran out of memory."""
        if self.runtime.world_size > 1:  # the others are waiting in the middle of that update
            raise StepOutOfMemory
        self._outcomes.drain()
        self.trainer_state.reported = True  # an update at which anything is due is never left in flight
        with self._saving_on_failure():
            if self.config.micro_batch_size is not None:
                raise StepOutOfMemory
            self.trainer_state.micro_batch_sizes[str(phase.index)] = halve_micro_batch(self.task, phase)

    def _due(self, step: int, *cadences: int | None) -> bool:
        return step == self.total or any(every and step % every == 0 for every in cadences)

    def _log_and_validate(self, phase: Phase) -> bool:
        """Returns whether it validated. A failure saves the run first, and the resumed run reports again."""
        if not self._due(self.trainer_state.step, self.config.log_every, self.config.eval_every):
            self.trainer_state.reported = True
            return False
        with self._saving_on_failure():
            return self._report(phase)

    @contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        """Only on one process: of several, the others know nothing of the failure, and would not join in."""
        before = deepcopy(self.trainer_state)
        try:
            yield
        except Exception:
            if self.runtime.world_size == 1 and before.step > self._saved_step:
                vars(self.trainer_state).update(vars(before))
                with suppress(RunError):  # the first failure is the one to tell
                    self._save()
            raise

    def _report(self, phase: Phase) -> bool:
        """Validate and log as is due, unless a signal cuts that short. Returns whether it validated."""
        validating = self._due(self.trainer_state.step, self.config.eval_every)
        with suppress(EvaluationInterrupted):
            scores, images = self._validate(phase) if validating else ({}, {})
            row = {f"val/{name}": value for name, value in scores.items()}
            if self._due(self.trainer_state.step, self.config.log_every) or self._is_out_of_patience:
                row = self.trainer_state.take_training_row() | row
            if row or images:
                self.monitor.log(self.trainer_state.step, row, images)
            self.trainer_state.reported = True
        return validating

    @torch.no_grad()
    def _validate(self, phase: Phase) -> tuple[dict[str, float], dict[str, Picture]]:
        samples, limit = phase.stage.val or self.data.val, self._memory_limit(phase)
        self.task.eval()
        scores: dict[str, float] = {}
        gathered: dict[str, Tensor] = {}
        with swapped(self.task, self.state.average.weights if self.state.average else {}):
            self.runtime.broadcast(self.task.statistics())
            if samples is not None:
                gathered, losses = measure(
                    self.runtime,
                    self.task.validate,
                    samples,
                    self.stop.signalled,
                    max_batch_size=limit,
                    workers=self.config.workers,
                )
                self.task.calibrate(gathered)
                scores = self.task.summarize(gathered) | losses
            images = self._draw(samples or self.data.train, gathered, limit) if self.runtime.is_main else {}
        if scores:
            # Machines may round differently, and all must take the same step for the best, and for the last.
            resampling = self.data.resampling.get("val")
            scores, bounds = self.runtime.on_main(lambda: (scores, intervals(self.task, gathered, resampling)))
            self.trainer_state.count_validation(scores | bounds, self.task.goal)
            self.checkpoints.save_if_best(self.state, scores | bounds)
        return scores, images

    def _draw(self, samples: Samples, gathered: dict[str, Tensor], limit: int | None) -> dict[str, Picture]:
        self.runtime.seed(0)
        images = self.task.visualize(self.runtime.to_device(drawn_batch(samples, limit)))
        return images | (self.task.visualize_scores(gathered) if gathered else {})

    def _save(self) -> None:
        self.trainer_state.seconds = time.monotonic() - self._started
        self.checkpoints.save(self.state)
        self._saved_step = self.trainer_state.step


def drawn_batch(samples: Samples, limit: int | None) -> Batch:
    """The samples that each validation draws."""
    count = min(most for most in (samples.max_batch_size or _DRAWN_SAMPLES, limit) if most)
    return samples.batch(fixed_keys(spread(len(samples), count)))
