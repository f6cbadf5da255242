"""A step that runs out of memory, and other failures that must lose no update."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from accelvision_common import RunError
from accelvision_common.tracking.monitor import RunMonitor
from tests.common import toy
from tests.support import assert_same_run, last_checkpoint


class LimitedMemory(toy.Toy):
    """Runs out of memory above `most` samples, after the forward pass has changed its statistics and state."""

    def __init__(self, config, data, most, from_stage=0):
        super().__init__(config, data)
        self.most, self.from_stage = most, from_stage

    def begin_stage(self, index):
        self.stage = index

    def forward(self, batch):
        losses = super().forward(batch)
        if len(batch["x"]) > self.most and self.stage >= self.from_stage:
            raise torch.OutOfMemoryError
        return losses


def train(output, task=toy.Toy, **settings):
    toy.train(replace(toy.BASE, output=Path(output), **settings), task)
    return output


def test_a_micro_batch_that_fits_is_found_reported_and_kept(capsys):
    limited = partial(LimitedMemory, most=2)
    train("run", limited, stop_after=5)
    said = capsys.readouterr().err
    assert "--micro-batch-size 2: each update still has 6 samples, and BatchNorm" in said
    train("run", limited)
    assert "ran out of memory" not in capsys.readouterr().err
    assert_same_run(train("given", micro_batch_size=2), "run")


def test_a_micro_batch_size_that_was_given_is_kept_and_the_run_is_saved():
    with pytest.raises(RunError, match="Lower --micro-batch-size"):
        train("run", partial(LimitedMemory, most=2, from_stage=1), micro_batch_size=6)
    assert last_checkpoint("run").name == "step-0000003"
    assert_same_run(train("whole"), train("run"))


def test_batch_norm_is_not_left_with_single_samples_unasked():
    with pytest.raises(RunError, match=r"BatchNorm would learn poorly .* --micro-batch-size 1"):
        train("run", partial(LimitedMemory, most=1))
    train("frozen", partial(LimitedMemory, most=1), noisy=False)
    state = json.loads((last_checkpoint("frozen") / "state.json").read_text())
    assert state["tally"]["micro_batch_sizes"] == {"0": 1, "1": 1}


def test_validation_and_images_keep_to_the_micro_batch_size():
    sizes = set()

    class Watched(toy.Toy):
        def validate(self, batch):
            sizes.add(len(batch["x"]))
            return super().validate(batch)

        def visualize(self, batch):
            sizes.add(len(batch["x"]))
            return {}

    train("run", Watched, micro_batch_size=3)
    assert max(sizes) == 3


def test_a_report_that_fails_is_saved_first_and_made_again(monkeypatch):
    log = RunMonitor.log

    def full(monitor, step, *arguments):
        if step == 6:
            raise RunError("No space left")
        log(monitor, step, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(RunMonitor, "log", full)
        with pytest.raises(RunError, match="No space left"):
            train("run", eval_every=6)
    assert last_checkpoint("run").name == "step-0000006"
    assert_same_run(train("whole", eval_every=6), train("run", eval_every=6))
