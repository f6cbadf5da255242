"""--profile: an operator table and a Chrome trace of a few warm steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from accelvision_common.console import say
from accelvision_common.devices.capabilities import capabilities_of
from accelvision_common.io.atomic import replacing, write_text

_COLD, _RECORDED = 5, 3  # steps that are skipped, and steps that are recorded


@contextmanager
def profiling(folder: Path | None, device: torch.device, steps: int) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each of the `steps` to come. Without a folder, it does nothing."""
    if folder is None or steps < 1:
        yield lambda: None
        return

    def write(profile: Any) -> None:
        with replacing(folder / "trace.json") as scratch:
            profile.export_chrome_trace(str(scratch))
        if own_profiler is None:  # torch-npu's makes no table
            table = profile.key_averages().table(sort_by=f"self_{traced.lower()}_time_total", row_limit=25)
            write_text(folder / "operators.txt", table)
            say(table)
        say(f"Wrote the profile to {folder}. Open trace.json in Perfetto or chrome://tracing.")

    own_profiler = capabilities_of(device).own_profiler
    profiler = import_module(own_profiler or "torch.profiler")
    # On MPS, it records only the CPU's activity.
    traced = device.type.upper() if hasattr(profiler.ProfilerActivity, device.type.upper()) else "CPU"
    activities = list({profiler.ProfilerActivity.CPU, getattr(profiler.ProfilerActivity, traced)})
    recorded = min(_RECORDED, max(steps - 2, 1))
    cold = min(_COLD, steps - recorded)
    schedule = profiler.schedule(wait=max(cold - 1, 0), warmup=min(cold, 1), active=recorded, repeat=1)
    with profiler.profile(activities=activities, schedule=schedule, on_trace_ready=write) as profile:
        yield profile.step
