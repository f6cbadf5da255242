"""An update is the same however the work is divided among processes and micro-batches."""

import json
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.contract import faults
from tests.contract.jobs import succeed
from tests.contract.subjects import SIXTH, only_on
from tests.support import last_checkpoint, results, rows

ONE_UPDATE = ("--batch-size", 5, "--stop-after", 1)


def assert_same_update(first, second):
    """After one update, an optimiser's first moment is a multiple of the gradient."""
    states = (load_file(last_checkpoint(run) / "state.safetensors") for run in (first, second))
    expected, found = (
        torch.cat([state[key].flatten() for key in sorted(state) if key.endswith(("/exp_avg", "/momentum_buffer"))])
        for state in states
    )
    assert (found - expected).norm() < 1e-4 * expected.norm()
    assert rows(second) == [pytest.approx(row, rel=1e-4, abs=1e-7) for row in rows(first)]


@pytest.fixture(scope="session")
def undivided(subject, tmp_path_factory):
    return subject.train(tmp_path_factory.mktemp("undivided") / "run", *subject.exact, *ONE_UPDATE)


def test_accumulation_gives_the_gradients_of_one_batch(subject, undivided):
    assert_same_update(undivided, subject.train("run", *subject.exact, *ONE_UPDATE, "--micro-batch-size", 2))


def test_the_fast_paths_do_not_change_the_gradients(subject, undivided):
    assert_same_update(undivided, subject.train("run", *subject.exact, *ONE_UPDATE, "--no-fast"))


@pytest.mark.slow
def test_two_unequal_shares_give_the_gradients_of_one_batch(subject, undivided):
    succeed(subject.main, subject.command("run", *subject.exact, *ONE_UPDATE), processes=2)
    assert results("run")["hardware"]["processes"] == 2
    assert_same_update(undivided, "run")


@pytest.mark.slow
@only_on(SIXTH, "cyclegan", "refinenet", "c3dpo")
def test_a_run_resumed_on_another_division_sees_the_same_samples(subject, monkeypatch):
    subject.train("divided", *subject.exact, "--stop-after", 1)
    noting = partial(faults.note_samples, "divided.txt")
    succeed(subject.main, subject.command("divided", *subject.exact, "--stop-after", 4), processes=2, fault=noting)
    succeed(subject.main, subject.command("divided", *subject.exact, "--micro-batch-size", 3), fault=noting)

    faults.note_samples("whole.txt", monkeypatch)
    subject.train("whole", *subject.exact)
    whole, divided = (Path(f"{run}.txt").read_text().splitlines() for run in ("whole", "divided"))
    assert sorted(divided) == sorted(whole[4:])
    assert rows("divided")[1]["train/loss"] == pytest.approx(rows("whole")[1]["train/loss"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("batch", [2, 10_000], ids=["uneven", "idle ranks"])
def test_three_ranks_score_as_one(batch, subject, unbroken, capsys, monkeypatch):
    command = ["evaluate", "--model", unbroken, "--data", subject.data, "--device", "cpu"]
    batched = partial(faults.score_in_batches_of, batch)
    shared = json.loads(succeed(subject.main, command, processes=3, fault=batched).stdout)
    batched(monkeypatch)
    subject.main(command)
    assert shared == pytest.approx(json.loads(capsys.readouterr().out), rel=1e-4, abs=1e-6)
