"""Every preset's own network, at its full width and depth, goes through `evaluate`, `predict` and `export`."""

import json
import math
import shutil
from importlib import import_module
from pathlib import Path

import onnx
import pytest

from tests.contract.subjects import TASKS, Subject

pytestmark = pytest.mark.slow

# Small inputs and random weights, which change no layer. The learning rates are the preset's.
_CHEAP = {
    "cyclegan": "--load-size 32 --crop-size 32 --score.features builtin --score.size 32",
    "refinenet": "--encoder.no-pretrained --stages.crop-size 48 --stages.shorter-side 40 --stages.epochs 1",
    "east": "--network.no-pretrained --sizes 64",
    "c3dpo": "",
    "face3d": "--network.no-pretrained --face-model data/face_model.safetensors",
}
_ONE_STAGE = "--stages.subset all --stages.batch-size 2 --stages.low-scale 1 --stages.high-scale 1"
_CHEAP["refinenet"] += f" {_ONE_STAGE} --stages.batch-norm train"
_SHORT = "--steps 2 --batch-size 2 --val-fraction 0 --device cpu --threads 1 --workers 0 --wandb.mode disabled"


@pytest.mark.parametrize(("task", "preset"), [(task, name) for task in TASKS for name in import_module(task).PRESETS])
def test_a_preset_trains_scores_predicts_and_exports(task, preset, capsys):
    subject = Subject.create(task, Path("data"))
    subject.main(f"train --preset {preset} --data {subject.data} --output run {_CHEAP[task]} {_SHORT}".split())
    shutil.rmtree("run/checkpoints")  # up to a gigabyte

    capsys.readouterr()
    subject.main(["evaluate", "--model", "run", "--data", subject.data, "--device", "cpu"])
    scores = json.loads(capsys.readouterr().out)
    assert scores
    assert all(map(math.isfinite, scores.values()))

    subject.main(["predict", "--model", "run", "--input", subject.inputs, "--output", "out", "--device", "cpu"])
    assert any(Path("out").iterdir())

    subject.main(["export", "--model", "run", "--output", "out/model.onnx"])  # which compares it with the network
    assert json.loads(onnx.load("out/model.onnx").metadata_props[0].value)["task"] == task
    for folder in ("run", "out"):
        shutil.rmtree(folder)
