"""One update of the weights: forward and backward over the micro-batches, then a step that all ranks agree on."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from accelvision_common.config import TrainConfig
from accelvision_common.data.samples import Batch
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.optimizers import Optimizers
from accelvision_common.engine.plan import Phase
from accelvision_common.engine.stream import MicroBatches
from accelvision_common.errors import require
from accelvision_common.task import Losses, Mean, Progress, Task


@dataclass(frozen=True)
class Outcome:
    losses: dict[str, float]
    gradient_norms: dict[str, float]
    rates: dict[str, float]
    applied: bool
    """False when something was not finite, and nothing was changed."""
    stop: bool
    """Whether any process has asked to stop."""


class Updater:
    """Makes the updates of one phase."""

    def __init__(self, task: Task, phase: Phase, runtime: Runtime, config: TrainConfig) -> None:
        self._task, self._phase, self._runtime, self._seed = task, phase, runtime, config.seed
        self._accumulates = phase.micro_batch_size * runtime.world_size < phase.batch_size
        require(
            not (config.sync_bn and phase.micro_batch_size == 1 and phase.batch_size % runtime.world_size),
            "With --sync-bn and micro-batches of one, --batch-size must be a multiple of the number of devices.",
        )
        fuse = config.fast and runtime.capabilities.fused_optimizers
        self.optimizers = Optimizers(task, phase, fuse, runtime.accelerator.scaler)
        # Wrapped anew for each phase, because DDP fixes the set of trained weights when it wraps.
        runtime.accelerator.free_memory()
        objective = _Objective(task)
        if config.compile:
            objective.compile()
        self._objective = runtime.accelerator.prepare_model(objective)
        self._statistics = task.statistics()
        self._backup = [buffer.clone() for buffer in self._statistics]
        self._local_state: dict[str, Tensor] = {}
        runtime.broadcast(self._statistics)
        self.enter_training_mode()

    def enter_training_mode(self) -> None:
        self._task.train()
        for module in self._phase.stage.eval_modules:
            module.eval()

    def update(self, batches: MicroBatches, progress: Progress, stop: bool) -> Outcome:
        rates = self.optimizers.set_rates(progress)
        self._remember()
        placed = [(size, self._runtime.to_device(batch)) for size, batch in batches]
        losses = self._backward(placed, self._phase.start + progress.step)
        norms = self.optimizers.unscale_and_clip()

        # The update's only read from the device. Being a sum over ranks, it also makes them decide alike.
        readings = [*losses.values(), *(norm / self._runtime.world_size for norm in norms.values())]
        *values, stops = self._runtime.sum(torch.stack([*readings, torch.full_like(readings[0], stop)])).tolist()
        applied = all(map(math.isfinite, values))
        self.optimizers.finish(applied)
        if not applied:
            self._roll_back()
        return Outcome(
            losses=dict(zip(losses, values, strict=False)),
            gradient_norms=dict(zip(norms, values[len(losses) :], strict=True)),
            rates=rates,
            applied=applied,
            stop=stops > 0,
        )

    def _backward(self, batches: MicroBatches, step: int) -> dict[str, Tensor]:
        """Accumulate gradients. Returns this rank's part of each loss: summed over ranks, it is the loss."""
        accelerator, world_size = self._runtime.accelerator, self._runtime.world_size
        divisors = self._count_ahead(batches, step) if self._accumulates else None
        totals: dict[str, Tensor] = {}
        for index, (size, batch) in enumerate(batches):
            self._runtime.seed(self._seed, step, self._runtime.rank, index)
            with nullcontext() if index == len(batches) - 1 else accelerator.no_sync(self._objective):
                losses: Losses = self._objective(batch)
                if divisors is None:
                    divisors = self._divisors({k: v.weight for k, v in losses.items() if isinstance(v, Mean)})
                share = size / self._phase.batch_size
                parts = {k: v.total / divisors[k] if isinstance(v, Mean) else v * share for k, v in losses.items()}
                accelerator.backward(sum(parts.values()) * world_size)  # DDP then divides by the same number
            for name, part in parts.items():
                totals[name] = totals[name] + part.detach() if name in totals else part.detach()
        return totals

    @torch.no_grad()
    def _count_ahead(self, batches: MicroBatches, step: int) -> dict[str, Tensor]:
        weights: dict[str, list[Tensor]] = defaultdict(list)
        for index, (_, batch) in enumerate(batches):
            self._runtime.seed(self._seed, step, self._runtime.rank, index)
            with self._runtime.accelerator.autocast():
                for name, weight in self._task.loss_weights(batch).items():
                    weights[name].append(weight.float())
        self._roll_back()
        return self._divisors({name: torch.stack(parts).sum() for name, parts in weights.items()})

    def _divisors(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: self._runtime.sum(weight.detach().float()).clamp(min=1) for name, weight in weights.items()}

    def _remember(self) -> None:
        """Note all that a forward pass changes."""
        self._local_state = self._task.local_state()
        if self._statistics:
            torch._foreach_copy_(self._backup, self._statistics)

    def _roll_back(self) -> None:
        self._task.load_local_state(self._local_state)
        if self._statistics:
            torch._foreach_copy_(self._statistics, self._backup)


class _Objective(nn.Module):
    """What Accelerate and the compiler wrap and alter, so that the task itself stays a plain module."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def forward(self, batch: Batch) -> Losses:
        return self.task.forward(batch)
