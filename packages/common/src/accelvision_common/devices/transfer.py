"""Reading results from a device without stopping it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from accelvision_common.devices.capabilities import capabilities_of


class HostCopy:
    """A copy to the host that takes its turn in the device's queue.

    A plain read waits until the device has nothing left to do, and the device then idles until it is given more.
    `result` waits only for the work that was queued before this copy.
    """

    def __init__(self, tensors: Sequence[Tensor], device: torch.device) -> None:
        queued = capabilities_of(device).pinned_memory
        self._copies = [tensor.to("cpu", non_blocking=queued) for tensor in tensors]
        self._arrived = torch.get_device_module(device).Event() if queued else None
        if self._arrived is not None:
            self._arrived.record()

    def result(self) -> list[Tensor]:
        if self._arrived is not None:
            self._arrived.synchronize()
        return self._copies
