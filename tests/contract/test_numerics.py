"""Values that are not finite, lower precisions, compilation, and too little memory."""

import re
from functools import partial

import pytest
import torch
from safetensors.torch import load_file
from torch._dynamo.utils import counters

from accelvision_common.training.step.updater import Updater
from tests.contract import faults
from tests.contract.jobs import succeed
from tests.contract.subjects import SIXTH, fast_only_on, only_on
from tests.support import last_checkpoint, results, rows


def saved(run, step):
    folder = run / "checkpoints" / f"step-{step:07d}"
    return load_file(folder / "weights.safetensors") | load_file(folder / "state.safetensors")


def failure(subject, capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        subject.train("run", *arguments)
    assert stop.value.code == 1
    return capsys.readouterr().err


def assert_the_last_update_was_skipped(run):
    assert results(run)["skipped_updates"] == rows(run)[-1]["train/skipped_updates"] == 1
    torch.testing.assert_close(saved(run, 2), saved(run, 1), rtol=0, atol=0)


# Long enough for the first two updates to share a stage.
TWO_UPDATES = ("--steps", 100, "--stop-after", 2, "--save-every", 1)


def test_a_nan_update_changes_no_weight_statistic_or_pool(subject, monkeypatch):
    faults.poison({2}, monkeypatch)
    assert_the_last_update_was_skipped(subject.train("run", *TWO_UPDATES))


@pytest.mark.slow
@only_on(SIXTH, "cyclegan", "east")
def test_a_nan_on_one_rank_is_skipped_on_all(subject, tmp_path):
    succeed(subject.main, subject.command("run", *TWO_UPDATES), processes=2, fault=partial(faults.poison, {2}, rank=1))
    assert_the_last_update_was_skipped(tmp_path / "run")


@fast_only_on(SIXTH)
def test_lasting_nans_stop_the_run_and_name_the_loss_and_the_samples(subject, monkeypatch, capsys):
    faults.poison(range(2, 100), monkeypatch)
    said = failure(subject, capsys, "--steps", 30, "--eval-every", 30, "--save-every", 20)
    assert re.search(r"it was the loss \w+.*, on these samples:\n  \S+", said)
    assert all(tensor.isfinite().all() for tensor in load_file(last_checkpoint("run") / "state.safetensors").values())


@fast_only_on(SIXTH)
def test_a_loss_scaler_with_clipping_changes_nothing(subject, monkeypatch):
    settings = (*TWO_UPDATES, "--clip-norm", 0.01)
    plain = subject.train("plain", *settings)
    faults.loss_scaler(monkeypatch)
    torch.testing.assert_close(saved(subject.train("scaled", *settings), 2), saved(plain, 2))
    assert '"scale": 1024.0' in (last_checkpoint("scaled") / "state.json").read_text()


def test_bf16_trains(subject, unbroken):
    run = subject.train("run", "--precision", "bf16", "--stop-after", 2)
    assert results(run)["skipped_updates"] == 0
    rounded, exact = rows(run)[1]["train/loss"], rows(unbroken)[1]["train/loss"]  # a head may start at zero
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=0.1)


@pytest.mark.slow
def test_a_compiled_step_gives_the_same_loss_and_gradient(product, monkeypatch):
    """Every task's forward and backward passes are traced. Only one is also turned into C++, which takes far longer."""
    if product.name != "east":
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    torch._dynamo.reset()
    counters.clear()
    settings = (*product.exact, "--steps", 100, "--stop-after", 1)
    compiled, plain = product.train("compiled", *settings, "--compile"), product.train("plain", *settings)
    assert counters["stats"]["unique_graphs"] > 0
    assert rows(compiled) == [pytest.approx(row, rel=1e-3, abs=1e-6) for row in rows(plain)]


@only_on(SIXTH)
def test_running_out_of_memory_names_the_remedy(subject, monkeypatch, capsys):
    monkeypatch.setattr(Updater, "_backward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert "--micro-batch-size" in failure(subject, capsys)
