"""--profile: an operator table and a Chrome trace of a few warm steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from accelvision_common.atomic import replacing, write_text
from accelvision_common.console import say

_COLD, _RECORDED = 5, 3  # steps


@contextmanager
def profiling(folder: Path | None, device: torch.device, steps: int) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each of the `steps` to come. Without a folder, it does nothing."""
    if folder is None or steps < 1:
        yield lambda: None
        return

    def write(profile: Any) -> None:
        with replacing(folder / "trace.json") as scratch:
            profile.export_chrome_trace(str(scratch))
        if device.type != "npu":  # its profiler makes no table
            table = profile.key_averages().table(sort_by=f"self_{device.type}_time_total", row_limit=25)
            write_text(folder / "operators.txt", table)
            say(table)
        say(f"Wrote the profile to {folder}. Open trace.json in Perfetto or chrome://tracing.")

    profiler = _profiler_module(device)
    activities = list({profiler.ProfilerActivity.CPU, getattr(profiler.ProfilerActivity, device.type.upper())})
    recorded = min(_RECORDED, max(steps - 2, 1))
    cold = min(_COLD, steps - recorded)
    schedule = profiler.schedule(wait=max(cold - 1, 0), warmup=min(cold, 1), active=recorded, repeat=1)
    with profiler.profile(activities=activities, schedule=schedule, on_trace_ready=write) as profile:
        yield profile.step


def _profiler_module(device: torch.device) -> Any:
    if device.type != "npu":
        return torch.profiler
    import torch_npu  # torch's own profiler cannot see an Ascend device

    return torch_npu.profiler
