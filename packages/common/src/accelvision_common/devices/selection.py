"""Choosing the device, the precision and the number of threads."""

import os
import platform
from itertools import takewhile
from pathlib import Path

import psutil
import torch

from accelvision_common.config import Device, Precision
from accelvision_common.console import say
from accelvision_common.errors import require

_ACCELERATE_PRECISIONS: dict[str, Precision] = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}


def choose_device(asked: Device) -> str:
    """The type of device to use. One that is asked for and missing is an error, never a fall back."""
    # A CUDA build names cuda as its accelerator even on a machine that has none.
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    present = accelerator.type if accelerator is not None and accelerator.type in ("cuda", "npu") else "cpu"
    if asked == "auto":
        return "cpu" if is_set("ACCELERATE_USE_CPU") else present
    remedy = "Install CANN and the npu extra" if asked == "npu" else "Check the driver and the build of torch"
    require(asked in ("cpu", present), f"--device {asked}: torch finds no such device. {remedy}, or use --device auto.")
    require(
        asked == "cpu" or not is_set("ACCELERATE_USE_CPU"),
        f"--device {asked} contradicts Accelerate's config, which asks for the CPU. Launch with another config.",
    )
    return asked


def choose_precision(asked: Precision, device: str) -> Precision:
    configured = _configured_precision() or ("bf16" if _has_native_bf16(device) else "no")
    precision = _ACCELERATE_PRECISIONS.get(configured) if asked == "auto" else asked
    require(precision, f"Accelerate's config asks for {configured}. Use --precision fp32, bf16 or fp16.")
    if precision == "fp16" and device == "cpu":  # Accelerate would run it as fp32 and say nothing
        require(asked == "auto", "--precision fp16 needs an accelerator. On a CPU, use fp32 or bf16.")
        say("Accelerate's config asks for fp16, which needs an accelerator: using fp32.")
        return "fp32"
    if precision == "bf16" and device != "cpu":
        require(torch.get_device_module(device).is_bf16_supported(), "This device has no bf16. Use --precision fp16.")
    return precision or "fp32"


def _configured_precision() -> str | None:
    """The launcher passes on `no` also when it had neither a config nor the flag. Only its command line tells."""
    configured = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower()
    if configured != "no":
        return configured or None
    from accelerate.commands.config.config_args import default_config_file

    try:
        words = psutil.Process(os.getppid()).cmdline()
    except psutil.Error:
        return configured
    start = next((index for index, word in enumerate(words) if word.endswith("launch")), None)
    if start is None:
        return configured
    own = takewhile(lambda word: not word.endswith(".train") and word != "train", words[start:])
    was_told = any(word.startswith(("--config", "--mixed")) for word in own) or Path(default_config_file).is_file()
    return configured if was_told else None


def _has_native_bf16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "npu" and bool(torch.get_device_module(device).is_bf16_supported())


def choose_threads(asked: int | None) -> int:
    """Launchers set OMP_NUM_THREADS to 1 unasked, so under one that value is not taken as a wish."""
    if asked is not None:
        return asked
    launched = "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_RANK" in os.environ
    given = os.environ.get("OMP_NUM_THREADS", "")
    if given.isdigit() and int(given) > (1 if launched else 0):
        return int(given)
    return cores_per_process()


def cores_per_process() -> int:
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    try:  # a container's share of the machine
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(int(quota) // int(period))
    except (OSError, ValueError):
        pass
    return max(min(limits) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)


def device_name(device: torch.device) -> str:
    if device.type != "cpu":
        return str(torch.get_device_module(device).get_device_name(device))
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")
