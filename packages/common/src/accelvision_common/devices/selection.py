"""Chooses the device and the precision."""

import os
import platform
import re
from pathlib import Path

import torch

from accelvision_common.config.settings import DeviceLike, Precision
from accelvision_common.console import say
from accelvision_common.devices.capabilities import BY_TYPE, capabilities_of
from accelvision_common.errors import UserError, require

_ACCELERATE_PRECISIONS: dict[str, Precision] = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}
_ONLY_ON_REQUEST = ("mps",)  # untested on real hardware, so `auto` prefers the CPU


def choose_device(asked: DeviceLike) -> torch.device:
    """The device to use. A requested device that is missing is an error; there is no fallback."""
    # A CUDA build names cuda as its accelerator even on a machine that has none.
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    present = accelerator.type if accelerator is not None and accelerator.type in BY_TYPE else "cpu"
    if isinstance(asked, int):  # torch reads an integer as an accelerator's index
        asked = f"{'cuda' if present == 'cpu' else present}:{asked}"
    name = _configured_device(present) if str(asked) == "auto" else str(asked)
    parts = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", name)
    if parts is None or parts[1] not in BY_TYPE:
        raise UserError(f"--device {name} names no device. Use auto, {', '.join(BY_TYPE)}, or an index as in cuda:1.")
    kind, index = parts.groups()
    if kind == "cpu":
        return torch.device("cpu")  # without an index, so that it equals a tensor's device
    require(
        kind == present,
        f"--device {name}: torch finds no such device. {BY_TYPE[kind].advice_if_missing}, or use --device auto.",
    )
    require(
        not is_set("ACCELERATE_USE_CPU"),
        f"--device {name} contradicts Accelerate's config, which asks for the CPU. Launch with another config.",
    )
    if index is None:
        return torch.device(kind)
    count = torch.get_device_module(kind).device_count()
    visible = f"{kind}:0" + (f" to {kind}:{count - 1}" if count > 1 else "")
    require(int(index) < count, f"--device {name}: torch sees only {visible}.")
    return torch.device(kind, int(index))


def _configured_device(present: str) -> str:
    if is_set("ACCELERATE_USE_CPU"):
        return "cpu"
    if configured := os.environ.get("ACCELERATE_TORCH_DEVICE"):
        return configured
    if present in _ONLY_ON_REQUEST:
        say(f"Running on the CPU. --device {present} uses this machine's GPU, which is supported but untested.")
        return "cpu"
    return present


def choose_precision(asked: Precision, device: torch.device) -> Precision:
    """Resolve `auto` to the launcher's mixed precision, or else to the fastest one that needs no loss scaling."""
    capabilities = capabilities_of(device)
    if asked != "auto":
        precision: Precision = asked
    elif configured := os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower():
        require(
            configured in _ACCELERATE_PRECISIONS,
            f"Accelerate's config asks for {configured}. Use --precision fp32, bf16 or fp16.",
        )
        precision = _ACCELERATE_PRECISIONS[configured]
        if precision == "fp32" and capabilities.prefers_bf16():
            say("Accelerate's mixed precision is `no`, so this runs in fp32. --precision bf16 suits this device.")
    else:
        precision = "bf16" if capabilities.prefers_bf16() else "fp32"
    if precision == "fp16" and not capabilities.fp16:
        require(asked == "auto", "--precision fp16 needs an accelerator. On a CPU, use fp32 or bf16.")
        say("Accelerate's config asks for fp16, which needs an accelerator: using fp32.")
        return "fp32"
    require(precision != "bf16" or capabilities.has_bf16(), "This device has no bf16. Use --precision fp16.")
    return precision


def device_name(device: torch.device) -> str:
    if get_name := getattr(torch.get_device_module(device), "get_device_name", None):  # the CPU and MPS lack it
        return str(get_name(device))
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")
