"""The benchmark's peer does the work that `predict` does."""

import shutil
from importlib import import_module
from pathlib import Path

import pytest

from benchmarks import network_share, onnx_loops
from tests.support import ROOT

INPUTS = {"cyclegan": "valA/*", "refinenet": "val/images/*", "east": "test/*.png", "c3dpo": "val.npz"}


@pytest.mark.slow
@pytest.mark.parametrize("task", INPUTS)  # face3d's loop calls the predictor's own writer
def test_the_onnx_runtime_loop_writes_the_files_of_predict(task):
    stored = ROOT / "tests/stored/format-2-best" / task
    Path("inputs").mkdir()
    for path in (stored / "data").glob(INPUTS[task]):
        shutil.copy(path, "inputs")
    model = ["--model", str(stored / "run/model.safetensors")]
    import_module(f"{task}.__main__").main(["export", *model, "--output", "model.onnx"])

    seconds = network_share.main(task, [*model, "--input", "inputs", "--output", "ours"])
    onnx_loops.main(Path("model.onnx"), stored / "run", Path("inputs"), Path("peer"))
    ours, peer = ({path.name for path in Path(side).glob("[!.]*")} for side in ("ours", "peer"))
    assert peer == ours != set()
    assert 0 < seconds["network"] < seconds["work"]
