"""Runs a network with torch."""

import copy
import operator
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from accelvision_common.devices.capabilities import capabilities_of
from accelvision_common.inference.backends.base import MAIN, Array, Arrays
from accelvision_common.nn.cpu.layers import fast_twin

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class TorchBackend:
    """Runs `network` on its current device, with its current weights. `graphs` take the network and the inputs."""

    def __init__(
        self, network: nn.Module, graphs: Mapping[str, Callable[..., Any]] | None = None, precision: str = "fp32"
    ) -> None:
        self.network = network
        self._graphs = {MAIN: operator.call, **(graphs or {})}
        self._dtype = _DTYPES[precision]
        self._twin: tuple[list[tuple[nn.Module, bool]], nn.Module] | None = None

    def to(self, device: torch.device, fast: bool = True) -> "TorchBackend":
        """Move the network. It stays a plain module; with `fast`, a twin with faster layers does the work."""
        twin = fast_twin(self.network, device, fast)
        self._twin = None if twin is self.network else (self._layers(), twin)
        return self

    @property
    def device(self) -> torch.device:
        tensors = chain(self.network.parameters(), self.network.buffers())
        return next((tensor.device for tensor in tensors), torch.device("cpu"))

    @property
    def on_cpu(self) -> bool:
        return capabilities_of(self.device).is_host

    @property
    def threads(self) -> int:
        return torch.get_num_threads()

    @property
    def weight_bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.network.parameters())

    @torch.no_grad()
    def run(self, graph: str, inputs: Arrays) -> list[Array]:
        device = self.device
        tensors = [_as_tensor(array).to(device) for array in inputs.values()]
        with nullcontext() if self._dtype == torch.float32 else torch.autocast(device.type, self._dtype):
            outputs = self._graphs[graph](self._fast_network(), *tensors)
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        return [(output.float() if output.is_floating_point() else output).cpu().numpy() for output in outputs]

    def replica(self) -> "TorchBackend":
        """Threads cannot share a module, since some of timm's keep their feature maps in hooks."""
        other, shared = copy.copy(self), (*self.network.parameters(), *self.network.buffers())
        other.network = copy.deepcopy(self.network, {id(tensor): tensor for tensor in shared})
        return other

    def start_thread(self, threads: int | None) -> None:
        """torch keeps the current device and the number of CPU threads for each thread."""
        if self.device.index is not None:
            torch.get_device_module(self.device).set_device(self.device)
        if threads is not None:
            torch.set_num_threads(threads)

    def _fast_network(self) -> nn.Module:
        if self._twin is None:
            return self.network
        if self._twin[0] != (layers := self._layers()):
            self._twin = layers, fast_twin(self.network, self.device)
        return self._twin[1]

    def _layers(self) -> list[tuple[nn.Module, bool]]:
        return [(module, module.training) for module in self.network.modules()]


def _as_tensor(array: Array) -> Tensor:
    """Shares the array's memory unless it is read-only or flipped, which torch does not accept."""
    is_shareable = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array if is_shareable else np.array(array))
