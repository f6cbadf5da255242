"""The training loop."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from accelvision_common.config.settings import TrainConfig
from accelvision_common.data.samples import Batch, Data, Samples, fixed_keys, spread
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import RunError
from accelvision_common.tracking.monitor import Monitor
from accelvision_common.training.checkpointing import CheckpointManager
from accelvision_common.training.early_stopping import is_out_of_patience
from accelvision_common.training.evaluation.intervals import intervals
from accelvision_common.training.evaluation.measure import CutShort, measure
from accelvision_common.training.loader import load
from accelvision_common.training.plan import Phase
from accelvision_common.training.sampler import Stream
from accelvision_common.training.signals import StopRequest
from accelvision_common.training.state import ResumableState
from accelvision_common.training.step.micro_batches import halve_micro_batch
from accelvision_common.training.step.outcome import Outcome, PendingOutcome
from accelvision_common.training.step.profiling import profiling
from accelvision_common.training.step.updater import StepOutOfMemory, Updater
from accelvision_common.training.task import Picture, Progress
from accelvision_common.training.weights import swapped

# A loss scaler starts at 2**16 and halves at each overflow, so this leaves it room to settle.
_MAX_SKIPPED_IN_A_ROW = 25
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
        self._in_flight: deque[PendingOutcome] = deque()  # updates that are queued on the device, and not yet counted
        self._losses: dict[str, float] = {}
        self._stopping = False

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
                while (
                    not (self._stopping or self._is_out_of_patience)
                    and self.trainer_state.reported
                    and self.trainer_state.step < min(phase.end, last)
                ):
                    fitted = self._fitted(phase)
                    try:
                        self._train(fitted, last, profile_step)
                    except StepOutOfMemory:
                        self._lower_micro_batch(fitted)
        return (self.trainer_state.step == self.total or self._is_out_of_patience) and self.trainer_state.reported

    @property
    def _is_out_of_patience(self) -> bool:
        return is_out_of_patience(self.config, self.trainer_state.stale_validations)

    def _train(self, phase: Phase, last: int, profile_step: Callable[[], None]) -> None:
        """Run a phase up to the run's step `last` at most, or until asked to stop."""
        updater = self._begin(phase)
        stream = Stream(phase, self.config.seed, self.runtime.rank, self.runtime.world_size)
        steps = range(self.trainer_state.step - phase.start, min(phase.end, last) - phase.start)
        config = self.config
        cadences = (config.log_every, config.eval_every, config.save_every, config.keep_every)

        with closing(load(stream.__getitem__, steps, phase.stage.samples, self.runtime, config.workers)) as updates:
            for step, batches in enumerate(self.monitor.timed(updates), steps.start):
                progress, stop = Progress(step, phase.steps, self.trainer_state.goal_scores), self.stop.pending()
                self._in_flight.append(updater.update(batches, progress, stop))
                # An outcome is read one update late, so that the device always has work queued. All ranks must catch
                # up at the same steps, so among several a request to stop counts only once it comes back in an outcome.
                due = step == steps[-1] or self._due(phase.start + step + 1, *cadences)
                catch_up = due or not updater.runs_ahead or (stop and self.runtime.world_size == 1)
                self._read_outcomes(phase, leave=0 if catch_up else 1)
                self.monitor.step(self._losses)
                profile_step()
                if self._in_flight:
                    continue
                if self._report_or_save(phase):
                    updater.enter_training_mode()
                self._stopping |= not self.trainer_state.reported or self._is_out_of_patience
                done = self.trainer_state.step
                if self._stopping or done == last or self._due(done, config.save_every, config.keep_every):
                    self._save()
                if self._stopping:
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

    def _read_outcomes(self, phase: Phase, leave: int) -> None:
        """Count the updates in flight, but for the newest `leave`. A request to stop leaves none."""
        while len(self._in_flight) > (0 if self._stopping else leave):
            outcome = self._in_flight.popleft().read()
            self.trainer_state.count(outcome)
            self._losses = outcome.losses
            self._stopping |= outcome.stop
            if self.trainer_state.skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
                raise _diverged(outcome, self.trainer_state.step, phase, self.config.seed)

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
        self._read_outcomes(phase, leave=0)
        self.trainer_state.reported = True  # an update at which anything is due is never left in flight
        with self._saving_on_failure():
            if self.config.micro_batch_size is not None:
                raise StepOutOfMemory
            self.trainer_state.micro_batch_sizes[str(phase.index)] = halve_micro_batch(self.task, phase)

    def _due(self, step: int, *cadences: int | None) -> bool:
        return step == self.total or any(every and step % every == 0 for every in cadences)

    def _report_or_save(self, phase: Phase) -> bool:
        """`_report`, whose failure loses no update: the resumed run reports again."""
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
        with suppress(CutShort):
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


def _diverged(outcome: Outcome, step: int, phase: Phase, seed: int) -> RunError:
    keys = Stream(phase, seed, rank=0, world_size=1).keys(step - 1 - phase.start)
    culprits = [f"the loss {name}" for name, value in outcome.losses.items() if not math.isfinite(value)]
    gradients = [f"the gradient of {name}" for name, norm in outcome.gradient_norms.items() if not math.isfinite(norm)]
    samples = [f"  {phase.stage.samples.describe(key)}" for key in keys[:16]]
    return RunError(
        "\n".join(
            [
                f"{_MAX_SKIPPED_IN_A_ROW} updates in a row were not finite, and were skipped. "
                f"At step {step} it was {', '.join(culprits or gradients) or 'an overflow of fp16'}, on these samples:",
                *samples,
                "The checkpoints are whole. Look at the data, or try --precision fp32 or a lower learning rate.",
            ]
        )
    )
