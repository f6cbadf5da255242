"""A stage's optimisers, which step together.

They are not prepared by Accelerate. Its wrappers each update the shared loss scaler when they step, so that
under fp16 a second optimiser's gradients are unscaled twice, and one may step while the other skips.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from accelvision_common.storage.tensors import under
from accelvision_common.training.plan import Phase
from accelvision_common.training.task import Progress

_FUSABLE = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)


class Optimizers:
    def __init__(self, task: nn.Module, phase: Phase, fuse: bool, scaler: Any) -> None:
        self._phase, self._specs, self._scaler = phase, phase.stage.optimizers, scaler
        self._names: dict[Tensor, str] = {parameter: name for name, parameter in task.named_parameters()}
        self._optimizers: dict[str, torch.optim.Optimizer] = {}
        task.requires_grad_(False)
        for name, spec in self._specs.items():
            for parameter in spec.parameters:
                parameter.requires_grad_(True)
            options = {"lr": spec.lr, **spec.options}
            if spec.algorithm in _FUSABLE and fuse:
                options.setdefault("fused", True)
            self._optimizers[name] = spec.algorithm(spec.parameters, **options)
        self.fused = all(optimizer.defaults.get("fused") for optimizer in self._optimizers.values())
        self.has_stepped = False
        """The first step allocates the moments. If its kernel skipped the update, SGD's would stay uninitialised."""

    def set_rates(self, progress: Progress) -> dict[str, float]:
        rates = {name: spec.lr * spec.schedule(progress) for name, spec in self._specs.items()}
        for name, optimizer in self._optimizers.items():
            for group in optimizer.param_groups:
                group["lr"] = rates[name]
        return rates

    def unscale_and_clip(self) -> dict[str, Tensor]:
        """Unscale and clip the gradients, and return each optimiser's norm before clipping."""
        if self._scaler is not None:
            for optimizer in self._optimizers.values():
                self._scaler.unscale_(optimizer)
        norms = {
            name: get_total_norm([p.grad for p in spec.parameters if p.grad is not None])
            for name, spec in self._specs.items()
        }
        if self._phase.clip_norm:
            joint = get_total_norm(list(norms.values()))
            for name, spec in self._specs.items():
                norm = norms[name] if self._phase.stage.clip_each else joint
                clip_grads_with_norm_(spec.parameters, self._phase.clip_norm, norm)
        return norms

    def overflows(self) -> list[Tensor]:
        """The loss scaler's overflow flags, as scalars that are non-zero after an overflow. Call it after unscaling.

        The gradients do not always show one: a first-generation Ascend 910 saturates instead of reaching infinity.
        """
        if self._scaler is None:
            return []
        flags = (self._scaler._found_inf_per_device(optimizer) for optimizer in self._optimizers.values())
        return [found.reshape(()) for per_device in flags for found in per_device.values()]

    def finish(self, apply: bool | Tensor) -> None:
        """Step all the optimisers or none, and clear the gradients.

        If `apply` is a boolean scalar on the device, there is no synchronisation. That needs `fused` and `has_stepped`.
        """
        if isinstance(apply, Tensor):
            skip = (~apply).float()
            for optimizer in self._optimizers.values():
                vars(optimizer)["found_inf"] = skip  # as torch's loss scaler hands it to fused kernels
                optimizer.step()
                del vars(optimizer)["found_inf"]
        elif apply:
            for optimizer in self._optimizers.values():
                optimizer.step()
            self.has_stepped = True
        self.clear_gradients()
        if self._scaler is not None:
            self._scaler.update()  # lowers the scale if `unscale_` met an overflow

    def clear_gradients(self) -> None:
        for optimizer in self._optimizers.values():
            optimizer.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """Moments and counters as OPTIMIZER/PARAMETER/NAME. Settings and rates are derived, not stored."""
        return {
            f"{name}/{self._names[parameter]}/{key}": value
            for name, optimizer in self._optimizers.items()
            for parameter, entries in optimizer.state.items()
            for key, value in entries.items()
            if value is not None
        }

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        for name, optimizer in self._optimizers.items():
            parameters = self._specs[name].parameters
            positions = {self._names[parameter]: position for position, parameter in enumerate(parameters)}
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for path, value in under(f"{name}/", tensors).items():
                parameter_name, _, key = path.rpartition("/")
                if (position := positions.get(parameter_name)) is None:  # trained only in an earlier stage
                    continue
                # Fused kernels read raw memory, so a moment needs the strides of its parameter.
                is_moment = key != "step" and value.shape == parameters[position].shape
                state[position][key] = torch.empty_like(parameters[position]).copy_(value) if is_moment else value
            optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(state)})
