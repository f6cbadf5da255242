"""For the parts of a forward pass that need full precision."""

from contextlib import AbstractContextManager, nullcontext

import torch


def float32(device: torch.device) -> AbstractContextManager[object]:
    """Suspend autocast. The caller must still convert inputs that are already in a lower precision."""
    active = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if active else nullcontext()
