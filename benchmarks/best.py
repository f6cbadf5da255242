"""Times `predict` with a `best` model, with torch and with ONNX Runtime."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import yaml

from benchmarks.cases import DEMO_INPUTS
from benchmarks.processes import Figures, alternate, measure


def train_on_demo_data(task: str, scratch: Path, minutes: float) -> tuple[Path, Path]:
    """Returns the run, and a folder with only inputs for it."""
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


def on_both_backends(run: Path, inputs: Path, scratch: Path, rounds: int) -> dict[str, Figures]:
    """Times whole commands on the CPU, each writing into an empty folder."""
    task, exported, output = task_of(run), scratch / "best.onnx", scratch / "best-results"
    measure([sys.executable, "-m", task, "export", "--model", run, "--output", exported, "--overwrite"])

    def predict(model: Path) -> Figures:
        shutil.rmtree(output, ignore_errors=True)
        flags = ["--model", model, "--input", inputs, "--output", output, "--device", "cpu"]
        return measure([sys.executable, "-m", task, "predict", *flags])

    return alternate({"torch": lambda: predict(run), "onnx": lambda: predict(exported)}, rounds)
