"""Every task on an accelerator, against the same task on the CPU."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from accelvision_common.devices.numerics import numerics
from accelvision_common.media.arrays import to_tensor
from tests.contract import faults
from tests.contract.predicting import place_input, predict_command
from tests.contract.test_numerics import saved
from tests.contract.test_prediction import values
from tests.support import assert_same_run, results, rows

# Of the first loss. A GPU's float32 convolutions round their inputs to 10 bits, as fp16 does.
TOLERANCES = {"fp32": 0.01, "fp16": 0.02, "bf16": 0.1}


@pytest.fixture(scope="session")
def first_loss(subject, tmp_path_factory):
    run = subject.train(tmp_path_factory.mktemp("first") / "run", *subject.exact, "--steps", 24, "--stop-after", 1)
    return rows(run)[0]["train/loss"]


@pytest.mark.parametrize("precision", TOLERANCES)
def test_it_trains_in_each_precision(device, precision, subject, first_loss, monkeypatch):
    faults.small_loss_scale(monkeypatch)  # or the first updates would be skipped while it settles
    settings = (*subject.exact, "--device", device, "--precision", precision, "--steps", 24, "--stop-after", 3)
    run = subject.train("run", *settings)
    assert results(run)["hardware"].items() >= {"device": device, "precision": precision}.items()
    assert results(run)["skipped_updates"] == 0
    assert rows(run)[0]["train/loss"] == pytest.approx(first_loss, rel=TOLERANCES[precision])


def test_a_run_moves_to_the_cpu_and_back(device, subject, unbroken):
    subject.train("run", "--device", device, "--precision", "fp32", "--stop-after", 2)
    subject.train("run", "--device", "cpu", "--stop-after", 4)
    run = subject.train("run", "--device", device, "--precision", "bf16")
    assert (results(run)["finished"], results(run)["skipped_updates"]) == (True, 0)
    assert [row.keys() for row in rows(run)] == [row.keys() for row in rows(unbroken)]
    found, expected = saved(run, 6), saved(unbroken, 6)
    assert found.keys() == expected.keys()
    assert all(found[name] == expected[name] for name in found if name.endswith("/step"))


@pytest.mark.emulated  # some of a real device's kernels add in any order
def test_a_resumed_run_equals_an_unbroken_one(device, subject):
    settings = ("--device", device, "--precision", "fp16", "--ema", 0.5, "--log-every", 3, "--eval-every", 6)
    with pytest.MonkeyPatch.context() as patch:
        faults.small_loss_scale(patch)
        whole = subject.train("whole", *settings, "--save-every", 6)
        subject.train("run", *settings, "--stop-after", 4)
    assert_same_run(whole, subject.train("run", *settings))  # the loss scale is the checkpoint's


def test_a_nan_update_changes_no_weight_statistic_or_pool(device, subject, monkeypatch):
    faults.poison({2}, monkeypatch)
    settings = ("--steps", 100, "--stop-after", 2, "--save-every", 1, "--ema", 0.5)
    run = subject.train("run", "--device", device, *settings)
    assert results(run)["skipped_updates"] == 1
    torch.testing.assert_close(saved(run, 2), saved(run, 1), rtol=0, atol=0)


def test_evaluate_gives_the_cpus_scores(device, subject, unbroken, capsys):
    def scores(where):
        capsys.readouterr()
        subject.main(["evaluate", "--model", unbroken, "--data", subject.data, "--device", where, "--no-fast"])
        return json.loads(capsys.readouterr().out)

    assert scores(device) == pytest.approx(scores("cpu"), rel=0.01, abs=1e-3)


def test_predict_writes_the_cpus_files(device, subject, unbroken):
    def written(where):
        subject.main(predict_command(subject, unbroken, subject.inputs, where, "--device", where, "--no-fast"))
        return sorted(path.relative_to(where) for path in Path(where).rglob("*"))

    assert written(device) == written("cpu") != []


def test_load_gives_the_cpus_results(device, product, unbroken):
    def result(where):
        predictor = import_module(product.name).load(unbroken, device=where)
        assert predictor.backend.device == torch.empty(0, device=where).device
        if product.name == "c3dpo":
            return predictor(torch.from_numpy(np.load(product.inputs)["points"]).float().to(where))
        if product.name == "east":
            predictor = predictor.with_options(pixel_threshold=0.0, min_confidence=0.0)
        image = to_tensor(Image.open(place_input(product, "in", "a")).convert("RGB")).to(where)
        return values(predictor(image, **({"cropped": True} if product.name == "face3d" else {})))

    with numerics(torch.device(device), "fp32", fast=False):
        found, expected = result(torch.device(device, 0)), result("cpu")
    assert found.shape == expected.shape
    assert (np.abs(found - expected) > 1e-2).mean() < 0.01  # a pixel's class or level may be a close call
