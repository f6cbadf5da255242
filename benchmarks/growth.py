"""How the time and the memory of each command grow with the data."""

import sys
from importlib import import_module
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES
from benchmarks.cases import DEMO_INPUTS
from benchmarks.processes import Figures, measure

_STEPS = 10


def commands_on_copies(task: str, scratch: Path, copies: int, device: str) -> dict[str, Figures]:
    """Times `train` (with its first data check), `evaluate` and `predict` on `copies` copies of the demo data."""
    data, run, results = (scratch / f"{task}-{copies}" / name for name in ("data", "run", "results"))
    import_module(f"{task}.data.demo").write_demo_data(data)
    for path in [path for path in data.rglob("*") if path.is_file() and (path.parent != data or path.suffix == ".npz")]:
        content = path.read_bytes()
        for copy in range(1, copies):
            tail = str(copy).encode() if path.suffix in IMAGE_SUFFIXES else b""  # avoids hits in the check's cache
            path.with_stem(f"{path.stem}-{copy}").write_bytes(content + tail)
    commands = {
        "train": ["--preset", "demo", "--data", data, "--steps", _STEPS, "--output", run, "--wandb.mode", "disabled"],
        "evaluate": ["--model", run, "--data", data],
        "predict": ["--model", run, "--input", data / DEMO_INPUTS[task], "--output", results],
    }
    return {
        name: measure([sys.executable, "-m", task, name, *flags, "--device", device], empty_cache=name == "train")
        for name, flags in commands.items()
    }
