"""Stopping, resuming, and the rules of a run folder."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from accelvision_common import RunError, UserError
from accelvision_common.io.lock import locked
from accelvision_common.storage import formats, tensors
from accelvision_common.storage.model_file import read_model
from tests.common import toy
from tests.support import assert_same_run, last_checkpoint, last_weights, refused, results, rows


def saved_steps(run):
    return sorted(int(path.name[5:]) for path in Path(run, "checkpoints").glob("step-*"))


@pytest.mark.parametrize("stop", [1, 3, 4, 5, 9])  # 3 ends the first stage, and 5 is within an epoch
def test_a_resumed_run_equals_an_unbroken_one(stop):
    toy.run("broken", "--stop-after", stop)
    assert (results("broken")["step"], results("broken")["finished"]) == (stop, False)
    assert_same_run(toy.run("whole"), toy.run("broken"))


def test_the_number_of_workers_changes_nothing():
    toy.run("broken", "--stop-after", 5, "--workers", 2)
    assert_same_run(toy.run("whole"), toy.run("broken", "--workers", 0))


def test_the_stored_config_repeats_the_run():
    toy.run("first", "--lr", 0.02, "--seed", 3, "--stop-after", 2)
    assert_same_run(toy.run("first"), toy.run("second", "--config", "first/config.yaml"))
    assert rows("first") != rows(toy.run("third", "--lr", 0.02))


def test_a_time_limit_saves_and_exits():
    toy.run("run", "--max-minutes", 0)
    assert saved_steps("run") == [1]
    assert read_model("run", "toy").step == 1


def test_a_finished_run_says_so_and_can_be_lengthened(capsys):
    before = rows(toy.run("run"))
    toy.run("run")
    assert "is finished" in capsys.readouterr().err
    assert rows("run") == before

    toy.run("run", "--steps", 15)
    assert rows("run")[: len(before)] == before
    assert json.loads((last_checkpoint("run") / "state.json").read_text())["tally"]["stage_steps"] == [3, 12]
    assert "cannot be shortened" in refused(toy.main, ["train", "--output", "run", "--steps", 5], capsys)


def test_changed_maths_is_refused_with_the_difference(capsys):
    toy.run("run", "--stop-after", 2)
    config = Path("run/config.yaml").read_text()
    assert "--lr was 0.05, and is now 0.1" in refused(toy.main, ["train", "--output", "run", "--lr", 0.1], capsys)
    assert Path("run/config.yaml").read_text() == config


def test_data_may_move_but_not_change(capsys):
    toy.write_demo_data(Path("here"))
    toy.run("run", "--data", "here", "--stop-after", 2)
    Path("here").rename("there")
    toy.run("run", "--data", "there", "--stop-after", 3)
    toy.write_demo_data(Path("there"), seed=1)
    assert "not what this run was trained on" in refused(toy.main, ["train", "--output", "run"], capsys)


def test_restart_moves_the_old_run_aside_and_leaves_other_files():
    old = rows(toy.run("run"))
    Path("run/notes.txt").write_text("mine")
    toy.run("run", "--restart", "--lr", 0.01)
    assert rows("run.old") == old != rows("run")
    assert Path("run/notes.txt").read_text() == "mine"


def test_resume_from_continues_in_a_new_run(capsys):
    toy.run("first", "--lr", 0.03)
    checkpoint = "first/checkpoints/step-0000004"
    assert_same_run("first", toy.run("fork", "--resume-from", checkpoint))
    assert "--lr was 0.03" in refused(
        toy.main, ["train", "--output", "other", "--resume-from", checkpoint, "--lr", 1], capsys
    )


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["weights.safetensors", "state.safetensors", "state.json", "checksums.json"])
@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:40])])
def test_a_damaged_checkpoint_is_named_and_passed_over(name, damage, capsys):
    toy.run("broken", "--stop-after", 9)
    damage(last_checkpoint("broken") / name)
    toy.run("broken")
    assert "step-0000009 is damaged" in capsys.readouterr().err
    assert_same_run(toy.run("whole"), "broken")


def test_a_newer_format_is_refused_by_name(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setitem(formats._VERSIONS, "checkpoint", 2)
        toy.run("run", "--stop-after", 2)
    assert "checkpoint format 2" in refused(toy.main, ["train", "--output", "run"], capsys)


def test_a_full_disk_leaves_earlier_checkpoints_whole(monkeypatch):
    config = replace(toy.PRESETS["demo"], preset="demo", output=Path("run"))
    toy.train(replace(config, stop_after=4))

    def fail(contents, path, metadata):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(tensors, "save_file", fail)
        with pytest.raises(RunError, match="No space left"):
            toy.train(config)
    assert not list(Path("run").rglob(".partial*"))
    assert_same_run(toy.run("whole"), toy.run("run"))


@pytest.mark.parametrize("method", ["forward", "evaluate"])
def test_a_signal_saves_at_once_even_during_validation(method):
    def signalled(self, batch):
        os.kill(os.getpid(), signal.SIGTERM)
        return getattr(toy.Toy, method)(self, batch)

    with pytest.raises(KeyboardInterrupt):
        toy.train(
            replace(toy.PRESETS["demo"], preset="demo", output=Path("run")),
            type("Signalled", (toy.Toy,), {method: signalled}),
        )
    assert saved_steps("run") == [2 if method == "forward" else 4]
    assert_same_run(toy.run("whole"), toy.run("run"))


def test_retention():
    toy.run("run", "--save-every", 1, "--keep", 2, "--keep-every", 3)
    assert saved_steps("run") == [3, 6, 9, 10]


def test_the_model_is_the_best_on_validation_and_the_test_split_scores_it():
    toy.run("run", "--preset", "paper", "--lr", 0.6, "--eval-every", 1, "--save-every", 1, "--keep", 10)
    errors = {row["global_step"]: row["val/error"] for row in rows("run")}
    best = min(errors, key=errors.get)
    assert best < 10
    assert results("run")["best_step"] == best
    weights = load_file(f"run/checkpoints/step-{best:07d}/weights.safetensors")
    torch.testing.assert_close(read_model("run", "toy").weights, weights, rtol=0, atol=0)
    toy.run("copy", "--preset", "paper", "--init", "run", "--lr", 0, "--no-noisy", "--steps", 1)
    assert results("copy")["test"] == results("run")["test"]


def test_without_validation_the_model_is_the_last_weights():
    toy.run("run", "--val-count", 0)
    torch.testing.assert_close(read_model("run", "toy").weights, last_weights("run"), rtol=0, atol=0)


def test_two_jobs_cannot_share_a_folder():
    with locked(Path("run")), pytest.raises(UserError, match="Another process"):
        toy.train(replace(toy.BASE, output=Path("run")))


def test_files_are_no_pickles_and_colleagues_can_read_them():
    previous = os.umask(0o022)
    try:
        toy.run("run")
    finally:
        os.umask(previous)
    files = [*last_checkpoint("run").iterdir(), Path("run/model.safetensors")]
    assert {file.suffix for file in files} == {".safetensors", ".json", ".yaml"}
    assert {file.stat().st_mode & 0o777 for file in files} == {0o644}


def test_init_reports_what_did_not_fit(capsys):
    toy.run("source")
    wider = ["train", "--output", "wider", "--init", "source", "--width", 7]
    assert "No weight of" in refused(toy.main, wider, capsys)

    class OtherHead(toy.Toy):
        def __init__(self, config, data):
            super().__init__(config, data)
            self.head = torch.nn.Sequential(torch.nn.Linear(6, 3))

    toy.train(replace(toy.BASE, output=Path("run"), init=Path("source"), stop_after=1), OtherHead)
    assert "not loaded: head.0.weight" in capsys.readouterr().err
    assert torch.equal(last_weights("run")["encoder.0.weight"], read_model("source", "toy").weights["encoder.0.weight"])
