"""Parts of a forward pass that lower precisions cannot bear."""

from contextlib import AbstractContextManager, nullcontext

import torch


def float32(device: torch.device) -> AbstractContextManager[object]:
    """Suspend autocast. Tensors that it has already rounded must still be converted."""
    active = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if active else nullcontext()
