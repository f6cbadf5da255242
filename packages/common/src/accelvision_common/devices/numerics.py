"""The switches that torch keeps per process, and that trade exactness or repeatability for speed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from accelvision_common.config import Precision
from accelvision_common.devices.capabilities import capabilities


@contextmanager
def numerics(device: torch.device, precision: Precision, fast: bool, deterministic: bool = False) -> Iterator[None]:
    """Apply the switches, and undo them afterwards."""
    with ExitStack() as stack:
        if capabilities(device).cudnn:
            stack.enter_context(_switched(torch.backends.cudnn, "benchmark", fast and not deterministic))
            stack.enter_context(_switched(torch.backends.cudnn, "allow_tf32", fast))
            # Under autocast, the products that are left in float32 are those that need all of it.
            stack.enter_context(_switched(torch.backends.cuda.matmul, "allow_tf32", fast and precision == "fp32"))
        if deterministic:
            stack.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
            # Only a warning where a kernel has no such form, as for the backward pass of grid_sample on CUDA.
            torch.use_deterministic_algorithms(True, warn_only=True)
        yield


@contextmanager
def _switched(backend: object, name: str, value: bool) -> Iterator[None]:
    before = getattr(backend, name)
    setattr(backend, name, value)
    try:
        yield
    finally:
        setattr(backend, name, before)
