"""Chooses the number of CPU threads. It imports no torch."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def choose_threads(asked: int | None) -> int:
    """The number of threads to use. Under a launcher, OMP_NUM_THREADS=1 is ignored, since launchers set it."""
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
    with suppress(OSError, ValueError):  # a container's CPU quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(int(quota) // int(period))
    return max(min(limits) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)
