"""Reads results from a device without stalling it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from accelvision_common.devices.capabilities import capabilities_of


class HostCopy:
    """An asynchronous copy from the device to the CPU.

    A plain read waits for all queued work, and the device then idles until it gets more. `result` waits only for the
    work that was queued before this copy.
    """

    def __init__(self, tensors: Sequence[Tensor], device: torch.device) -> None:
        queued = capabilities_of(device).pinned_memory
        self._copies = [tensor.to("cpu", non_blocking=queued) for tensor in tensors]
        self._event = torch.get_device_module(device).Event() if queued else None
        if self._event is not None:
            self._event.record()

    def result(self) -> list[Tensor]:
        if self._event is not None:
            self._event.synchronize()
        return self._copies
