"""Trains, resumes, predicts with and times every task on this machine's accelerator. It needs no network."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil
import torch
import tyro

from accelvision_common.devices.runtime import Runtime
from accelvision_common.devices.threads import cores_per_process
from accelvision_common.errors import UserError
from benchmarks.device.checks import CHECKS, RECIPES
from benchmarks.device.worker import FAILED

_TITLES = {
    "cpu": "A step against the CPU's",
    "inference": "Scores against the CPU's",
    "compile": "`--compile` against eager",
    "speed": "ms a step, fast / plain",
}
_TIMING_SHARE = 0.35  # the share of the time limit that is reserved for the speed check
_CORES_PER_TASK = 2
_UNFINISHED = f"{FAILED}: not finished"


@dataclass(frozen=True)
class Settings:
    device: str = "auto"
    """auto takes the accelerator, and stops if there is none."""
    tasks: tuple[str, ...] = tuple(RECIPES)
    checks: tuple[str, ...] = tuple(CHECKS)
    """The checks to run. inference uses the model that fp32 trains."""
    preset: str = "quick"
    """Its networks start from random weights, and train on the demo data."""
    steps: int = 60
    """The number of training steps for each precision."""
    minutes: float = 7.5
    """The time limit. Checks that are still running at the limit count as failed."""
    output: Path = Path("runs/check-device")
    """The folder for the table and for each task's log."""


def main(settings: Settings) -> int:
    started = time.monotonic()
    if unknown := {*settings.tasks} - {*RECIPES} | {*settings.checks} - {*CHECKS}:
        raise UserError(f"There is no {', '.join(unknown)}. Choose from {', '.join([*RECIPES, *CHECKS])}.")
    runtime = Runtime(settings.device, "fp32")
    if runtime.device.type == "cpu" and settings.device == "auto":
        raise UserError("torch finds no accelerator. Check the driver and the build of torch.")
    lacking = _lacking_precisions(settings.device)
    untimed = [name for name in settings.checks if name != "speed" and name not in lacking]
    timed = [name for name in settings.checks if name == "speed"]
    settings.output.mkdir(parents=True, exist_ok=True)
    folder, limit = (
        Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=settings.output)),
        settings.minutes,
    )
    print(f"Checking {runtime.hardware()['name']}, for at most {limit} minutes. Logs: {folder}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch:

        def run(task: str, checks: list[str], cores: int, share: float) -> None:
            work = Path(scratch, task)
            work.mkdir(exist_ok=True)
            arguments = [task, work, settings.device, settings.preset, settings.steps, *checks]
            if checks and (seconds := started + 60 * limit * share - time.monotonic()) > 0:
                _run_worker(list(map(str, arguments)), folder / f"{task}.log", cores, seconds)

        cores = cores_per_process()
        at_once = max(min(cores // _CORES_PER_TASK, len(settings.tasks)), 1)
        share = 1 - _TIMING_SHARE * len(timed)
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda task: run(task, untimed, cores // at_once, share), settings.tasks))
        for task in settings.tasks:  # one at a time, so that timings do not interfere
            run(task, timed, cores, 1)
        cells = {
            task: [_cell(Path(scratch, task, f"{name}.txt"), name in lacking) for name in settings.checks]
            for task in settings.tasks
        }

    report = _report(settings, runtime, cells, time.monotonic() - started)
    (folder / "report.md").write_text(report)
    print(report)
    print(f"Wrote {folder / 'report.md'}. If a check failed, send the logs beside it too.", file=sys.stderr)
    return int(FAILED in report)


def _lacking_precisions(device: str) -> list[str]:
    lacking = []
    for precision in ("bf16", "fp16"):
        try:
            Runtime(device, precision)
        except UserError:
            lacking.append(precision)
    return lacking


def _run_worker(arguments: list[str], log: Path, cores: int, seconds: float) -> None:
    command = [sys.executable, "-m", "benchmarks.device.worker", *arguments]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": str(cores)}
    with log.open("a") as file:
        worker = psutil.Popen(command, env=environment, stdout=file, stderr=subprocess.STDOUT)
    try:
        worker.wait(seconds)
    except (psutil.TimeoutExpired, KeyboardInterrupt) as stop:
        for process in (*worker.children(recursive=True), worker):  # including its loaders and compilers
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if isinstance(stop, KeyboardInterrupt):
            raise


def _cell(file: Path, lacking: bool) -> str:
    if lacking:
        return "not on this device"
    return file.read_text().replace("|", "/") if file.exists() else _UNFINISHED


def _report(settings: Settings, runtime: Runtime, cells: dict[str, list[str]], seconds: float) -> str:
    header = ["Task", *(_TITLES.get(name, name) for name in settings.checks)]
    rows = [header, ["---"] * len(header), *([task, *row] for task, row in cells.items())]
    about = (
        f"{runtime.hardware()['name']} with {cores_per_process()} CPU cores; Python {platform.python_version()}, "
        f"torch {torch.__version__}, accelerate {version('accelerate')}. `{settings.preset}` presets, "
        f"{settings.steps} steps with a resume half way. The check took {seconds:.0f} s."
    )
    return "\n".join([about, "", *(f"| {' | '.join(row)} |" for row in rows), ""])


if __name__ == "__main__":
    try:
        sys.exit(main(tyro.cli(Settings, description=__doc__)))
    except UserError as error:
        sys.exit(f"error: {error}")
