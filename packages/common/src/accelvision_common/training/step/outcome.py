"""What an update came to, first as numbers on the device and then on the host."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from accelvision_common.devices.runtime import Runtime
from accelvision_common.devices.transfer import HostCopy


@dataclass(frozen=True)
class Outcome:
    losses: dict[str, float]
    gradient_norms: dict[str, float]
    rates: dict[str, float]
    applied: bool
    """False when something overflowed or was not finite, and nothing was changed."""
    stop: bool
    """Whether any process has asked to stop."""


class PendingOutcome:
    """All of an update's numbers travel as one vector. Being a sum over ranks, it makes them decide alike."""

    def __init__(
        self,
        runtime: Runtime,
        losses: Mapping[str, Tensor],
        norms: Mapping[str, Tensor],
        overflows: list[Tensor],
        rates: dict[str, float],
        stop: bool,
    ) -> None:
        self._losses, self._norms, self._rates = list(losses), list(norms), rates
        figures = [*losses.values(), *(norm / runtime.world_size for norm in norms.values())]
        self._stop_at = len(figures)
        self._vector = runtime.sum(torch.stack([*figures, torch.full_like(figures[0], stop), *overflows]))
        self._copy = HostCopy([self._vector], runtime.device)

    def applied_on_device(self) -> Tensor:
        """`read().applied` as a boolean scalar, at no wait."""
        return self._vector.isfinite().all() & ~self._vector[self._stop_at + 1 :].any()

    def read(self) -> Outcome:
        values: list[float] = self._copy.result()[0].tolist()
        figures, (stops, *overflows) = values[: self._stop_at], values[self._stop_at :]
        return Outcome(
            losses=dict(zip(self._losses, figures, strict=False)),
            gradient_norms=dict(zip(self._norms, figures[len(self._losses) :], strict=True)),
            rates=self._rates,
            applied=all(map(math.isfinite, figures)) and not any(overflows),
            stop=stops > 0,
        )
