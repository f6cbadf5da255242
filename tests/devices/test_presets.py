"""Every preset's own network trains, validates and predicts on an accelerator. New presets are found automatically."""

import math
import shutil
from pathlib import Path

import pytest

from tests.contract.subjects import Subject
from tests.contract.test_presets import PRESETS, VARIANTS, cheap_flags
from tests.devices.conftest import AS_CUDA, CUDA
from tests.support import results


@pytest.mark.parametrize("device", [CUDA, AS_CUDA], indirect=True)
@pytest.mark.parametrize(("task", "preset"), [pair for pair in PRESETS if pair not in VARIANTS])
def test_a_preset_trains_scores_and_predicts(task, preset, device):
    subject = Subject.create(task, Path("data"))
    cheap = ["--data", subject.data, *cheap_flags(task, preset)]
    subject.main(["train", "--preset", preset, "--output", "run", *cheap, "--device", device, "--precision", "bf16"])
    assert (results("run")["finished"], results("run")["skipped_updates"]) == (True, 0)
    assert results("run")["final"]
    assert all(map(math.isfinite, results("run")["final"].values()))

    predict = ["predict", "--model", "run", "--input", subject.inputs, "--output", "out", "--max-samples", 1]
    subject.main([*predict, "--device", device])
    assert any(Path("out").glob("[!.]*"))
    shutil.rmtree("run")  # up to a gigabyte
