"""What each type of device can do. Code elsewhere asks here, and never compares a device's name."""

from collections.abc import Callable
from dataclasses import dataclass

import torch


def _always() -> bool:
    return True


def _never() -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """The defaults are those of an accelerator that nothing is known about."""

    is_host: bool = False
    """Kernels run in this process, on the cores that also load data, and reading a result costs no wait."""
    distributed: bool = False
    """Several processes can train together. On accelerators, each takes a device of its own."""
    pinned_memory: bool = False
    """Copies to and from page-locked memory run while the host goes on."""
    channels_last: bool = False
    fused_optimizers: bool = False
    scatter_reduce: bool = False
    """The operator has a kernel of the device's own."""
    sync_batch_norm: bool = False
    cudnn: bool = False
    """cuDNN's search for algorithms, and the TF32 switches, apply."""
    fp16: bool = True
    has_bf16: Callable[[], bool] = _never
    prefers_bf16: Callable[[], bool] = _never
    """Whether the hardware has it natively, so that it is the default. Both depend on the device's generation."""
    own_profiler: str | None = None
    """The module to use where torch's profiler cannot see the device."""
    if_missing: str = "Check the driver and the build of torch"


def _npu_has_bf16() -> bool:
    return bool(torch.get_device_module("npu").is_bf16_supported())


BY_TYPE = {
    "cpu": Capabilities(
        is_host=True,
        distributed=True,
        channels_last=True,
        fused_optimizers=True,
        scatter_reduce=True,
        fp16=False,  # Accelerate would run it as fp32 and say nothing
        has_bf16=_always,
    ),
    "cuda": Capabilities(
        distributed=True,
        pinned_memory=True,
        channels_last=True,
        fused_optimizers=True,
        scatter_reduce=True,
        sync_batch_norm=True,
        cudnn=True,
        has_bf16=lambda: torch.cuda.is_bf16_supported(),
        prefers_bf16=lambda: torch.cuda.is_bf16_supported(including_emulation=False),
    ),
    # torch-npu's operators want the contiguous layout, and its scatter_reduce falls back to the host.
    "npu": Capabilities(
        distributed=True,
        pinned_memory=True,
        sync_batch_norm=True,
        has_bf16=_npu_has_bf16,
        prefers_bf16=_npu_has_bf16,
        own_profiler="torch_npu.profiler",
        if_missing="Install CANN and the npu extra",
    ),
    "mps": Capabilities(
        has_bf16=lambda: torch.backends.mps.is_macos_or_newer(14, 0),
        if_missing="It needs a Mac with Apple silicon",
    ),
}
_UNKNOWN = Capabilities()


def capabilities_of(device: torch.device) -> Capabilities:
    return BY_TYPE.get(device.type, _UNKNOWN)
