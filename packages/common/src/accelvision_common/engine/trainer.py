"""The training loop."""

import math
import multiprocessing
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import torch
from torch import Tensor

from accelvision_common.config import TrainConfig
from accelvision_common.data.samples import Data, SampleKey, Samples, fixed_keys, spread
from accelvision_common.devices.runtime import Runtime
from accelvision_common.devices.selection import cores_per_process
from accelvision_common.engine.checkpointing import CheckpointManager
from accelvision_common.engine.evaluation import CutShort, measure
from accelvision_common.engine.plan import Phase
from accelvision_common.engine.profiling import profiling
from accelvision_common.engine.state import ResumableState
from accelvision_common.engine.stopping import StopRequest
from accelvision_common.engine.stream import Stream, load
from accelvision_common.engine.update import Outcome, Updater
from accelvision_common.engine.weights import swapped
from accelvision_common.errors import RunError
from accelvision_common.task import Picture, Progress
from accelvision_common.tracking.monitor import Monitor

# A loss scaler starts at 2**16 and halves at each overflow, so this leaves it room to settle.
_MOST_SKIPPED_IN_A_ROW = 25
_DRAWN_SAMPLES = 8
_LEAST_STEPS_FOR_A_WORKER = 100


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

    def run(self) -> bool:
        """Train to the end, or until asked to stop. Returns whether the end was reached."""
        reached = next(phase for phase in self.plan if self.trainer_state.step <= phase.end)
        self.task.begin_stage(reached.index)
        if not self.trainer_state.reported:
            self._report(reached)
        last = min(self.config.stop_after or self.total, self.total)
        folder = self.checkpoints.run.profile if self.config.profile and self.runtime.is_main else None
        with profiling(folder, self.runtime.device, last - self.trainer_state.step) as profile_step:
            for phase in self.plan:
                if self.trainer_state.reported and self.trainer_state.step < min(phase.end, last):
                    stopped = self._train(phase, last, profile_step)
                    if stopped:
                        break
        return self.trainer_state.step == self.total and self.trainer_state.reported

    def _train(self, phase: Phase, last: int, profile_step: Callable[[], None]) -> bool:
        """Run a phase up to the run's step `last` at most. Returns whether it was asked to stop."""
        self.task.begin_stage(phase.index)
        updater = Updater(self.task, phase, self.runtime, self.config)
        inherit = self.trainer_state.step > phase.start or phase.stage.keep_optimizers
        self.state.use_optimizers(updater.optimizers, inherit)
        if self.state.average:
            self.state.average.follow(self.task)
        stream = Stream(phase, self.config.seed, self.runtime.rank, self.runtime.world_size)
        steps = range(self.trainer_state.step - phase.start, min(phase.end, last) - phase.start)
        self.monitor.begin_stage(phase.stage.name if len(self.plan) > 1 else None, phase.batch_size)

        with closing(load(stream, steps, self._workers(phase), self.runtime.capabilities.pinned_memory)) as updates:
            for step, batches in enumerate(self.monitor.timed(updates), steps.start):
                progress = Progress(step, phase.steps, self.trainer_state.goal_scores)
                outcome = updater.update(batches, progress, self.stop.pending())
                self.trainer_state.count(outcome)
                if self.trainer_state.skipped_in_a_row >= _MOST_SKIPPED_IN_A_ROW:
                    raise _diverged(outcome, self.trainer_state.step, phase, stream.keys(step))
                if outcome.applied and self.state.average:
                    self.state.average.update(self.trainer_state.step - self.trainer_state.skipped)
                self.monitor.step(outcome.losses)
                profile_step()

                if self._report(phase):
                    updater.enter_training_mode()
                stopping = outcome.stop or not self.trainer_state.reported
                if (
                    stopping
                    or self.trainer_state.step == last
                    or self._due(self.config.save_every, self.config.keep_every)
                ):
                    self._save()
                if stopping:
                    return True
        return False

    def _due(self, *intervals: int | None) -> bool:
        return self.trainer_state.step == self.total or any(
            every and self.trainer_state.step % every == 0 for every in intervals
        )

    def _report(self, phase: Phase) -> bool:
        """Validate and log as is due, unless a signal cuts that short. Returns whether it validated."""
        validating = self._due(self.config.eval_every)
        with suppress(CutShort):
            scores, pictures = self._validate(phase.stage.val or self.data.val) if validating else ({}, {})
            row = {f"val/{name}": value for name, value in scores.items()}
            if self._due(self.config.log_every):
                row = self.trainer_state.take_training_row() | row
            if row or pictures:
                self.monitor.log(self.trainer_state.step, row, pictures)
            self.trainer_state.reported = True
        return validating

    @torch.no_grad()
    def _validate(self, samples: Samples | None) -> tuple[dict[str, float], dict[str, Picture]]:
        self.task.eval()
        scores: dict[str, float] = {}
        gathered: dict[str, Tensor] = {}
        with swapped(self.task, self.state.average.weights if self.state.average else {}):
            self.runtime.broadcast(self.task.statistics())
            if samples is not None:
                gathered, losses = measure(self.runtime, self.task.validate, samples, self.stop.signalled)
                self.task.calibrate(gathered)
                scores = self.task.summarize(gathered) | losses
            pictures = self._draw(samples or self.data.train, gathered) if self.runtime.is_main else {}
        if scores:
            self.trainer_state.last_scores = scores
            if math.isfinite(scores[self.task.goal.metric]):
                self.trainer_state.goal_scores.append(scores[self.task.goal.metric])
            self.checkpoints.offer(self.state, scores)
        return scores, pictures

    def _draw(self, samples: Samples, gathered: dict[str, Tensor]) -> dict[str, Picture]:
        keys = fixed_keys(spread(len(samples), samples.max_batch_size or _DRAWN_SAMPLES))
        self.runtime.seed(0)
        pictures = self.task.visualize(self.runtime.to_device(samples.batch(keys)))
        return pictures | (self.task.visualize_scores(gathered) if gathered else {})

    def _save(self) -> None:
        self.trainer_state.seconds = time.monotonic() - self._started
        self.checkpoints.save(self.state)

    def _workers(self, phase: Phase) -> int:
        if self.config.workers is not None:
            return self.config.workers
        if not self.runtime.capabilities.is_host:
            return min(cores_per_process(), 8)
        # Any other way to start one would import the user's script anew, which they did not ask for.
        forks = (
            multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
        ) == "fork"
        return int(phase.stage.samples.use_workers and forks and phase.steps >= _LEAST_STEPS_FOR_A_WORKER)


def _diverged(outcome: Outcome, step: int, phase: Phase, keys: Sequence[SampleKey]) -> RunError:
    culprits = [f"the loss {name}" for name, value in outcome.losses.items() if not math.isfinite(value)]
    gradients = [f"the gradient of {name}" for name, norm in outcome.gradient_norms.items() if not math.isfinite(norm)]
    samples = [f"  {phase.stage.samples.describe(key)}" for key in keys[:16]]
    return RunError(
        "\n".join(
            [
                f"{_MOST_SKIPPED_IN_A_ROW} updates in a row were not finite, and were skipped. "
                f"At step {step} it was {', '.join(culprits or gradients)}, on these samples:",
                *samples,
                "The checkpoints are whole. Look at the data, or try --precision fp32 or a lower learning rate.",
            ]
        )
    )
