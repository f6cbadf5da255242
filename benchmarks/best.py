"""`predict` of a `best` model, beside a plain ONNX Runtime loop on its export."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import yaml

from benchmarks.cases import DEMO_INPUTS
from benchmarks.processes import Figures, alternate, measure


def train_on_demo_data(task: str, scratch: Path, minutes: float) -> tuple[Path, Path]:
    """A run, and a folder of nothing but inputs for it."""
    data, run, inputs = (scratch / f"{task}-best" / name for name in ("data", "run", "inputs"))
    import_module(f"{task}.data.demo").write_demo_data(data)
    flags = ["--preset", "best", "--data", data, "--minutes", minutes, "--output", run, "--wandb.mode", "disabled"]
    measure([sys.executable, "-m", task, "train", *flags])
    inputs.mkdir()
    for path in (data / DEMO_INPUTS[task]).iterdir():
        if path.suffix in (".png", ".jpg", ".npz"):
            shutil.copy(path, inputs)
    return run, inputs


def task_of(run: Path) -> str:
    return str(yaml.safe_load((run / "config.yaml").read_bytes())["task"])


def beside_onnx_runtime(run: Path, inputs: Path, scratch: Path, rounds: int) -> dict[str, Figures]:
    """Both on the CPU, each time into an empty folder."""
    task, exported, output = task_of(run), scratch / "best.onnx", scratch / "best-results"
    measure([sys.executable, "-m", task, "export", "--model", run, "--output", exported, "--overwrite"])

    def timed(module: str, *arguments: object) -> Figures:
        shutil.rmtree(output, ignore_errors=True)
        return measure([sys.executable, "-m", f"benchmarks.{module}", *arguments])

    flags = ["--model", run, "--input", inputs, "--output", output, "--device", "cpu"]
    contenders = {
        "predict": lambda: timed("network_share", task, *flags),
        "loop": lambda: timed("onnx_loops", exported, run, inputs, output),
    }
    return alternate(contenders, rounds)
