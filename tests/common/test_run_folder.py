"""What is in a run's way, and what may stop it."""

import errno
import fcntl
import os
import re
import shutil
import signal
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from accelvision_common import UserError
from accelvision_common.config.paths import FILE_OR_NAME
from accelvision_common.io import lock
from tests.common import toy
from tests.support import assert_same_run, last_checkpoint, refused, results

DEMO = replace(toy.PRESETS["demo"], preset="demo", output="run")


def signalling(number):
    def forward(self, batch):
        os.kill(os.getpid(), number)
        return toy.Toy.forward(self, batch)

    return type("Signalled", (toy.Toy,), {"forward": forward})


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGXCPU"])
def test_a_signal_that_would_kill_saves_first(name):
    before = signal.signal(signal.Signals[name], signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt) as stop:
            toy.train(DEMO, signalling(signal.Signals[name]))
    finally:
        signal.signal(signal.Signals[name], before)
    assert stop.value.signal_number == signal.Signals[name]
    assert last_checkpoint("run").name == "step-0000002"


def test_nohup_is_respected():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert toy.train(DEMO, signalling(signal.SIGHUP))["finished"]
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("fault", ["pipe", "full", "absent"])
def test_training_outlives_its_stderr(fault, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stderr", {"pipe": pipe, "full": full, "absent": None}[fault])
        assert toy.train(DEMO)["finished"]
        sys.stderr.close()


def test_without_flock_a_live_job_keeps_its_folder_and_a_dead_one_does_not(monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 1.5)
    with lock.locked(Path("run")):
        held = {path: path.read_text() for path in Path("run").iterdir()}
        with pytest.raises(UserError, match="Another process"):
            toy.train(DEMO)
    Path("run").mkdir(exist_ok=True)
    for path, text in held.items():  # as a kill on another machine leaves them
        path.write_text(text.replace(os.uname().nodename, "another-node"))
    assert toy.train(DEMO)["finished"]


def test_a_stop_says_how_to_go_on_and_which_weights_are_where(capsys):
    toy.run("run", "--stop-after", 6)
    said = capsys.readouterr().err
    assert "again without --stop-after" in said
    assert re.search("model.safetensors holds step 4.*step-0000006", said)
    toy.run("run", "--max-minutes", 0)
    assert "The same command continues" in capsys.readouterr().err


def test_overwrite_replaces_instead_of_moving():
    Path("run").mkdir()
    for name in ("report.html", "model.safetensors"):
        Path("run", name).write_text("mine")
    toy.run("run", "--overwrite")
    toy.run("run", "--overwrite", "--restart", "--steps", 2)
    assert last_checkpoint("run").name == "step-0000002"
    assert not [*Path().glob("run.old*"), *Path("run").glob(".replaced*")]

    toy.run("run", "--overwrite", "--restart", "--init", "run")
    assert results("run.old")["step"] == 2


def test_a_restart_leaves_the_users_files_in_shared_folders():
    toy.run("run")
    Path("run/samples/photo.jpg").write_text("mine")
    toy.run("run", "--restart")
    assert Path("run/samples/photo.jpg").exists()
    assert list(Path("run.old/samples").glob("step-*.jpg"))


def test_what_a_user_puts_into_a_run_is_kept():
    toy.run("run", "--stop-after", 2)
    theirs = {"config.yaml": Path("run/config.yaml").read_text() + "# why\n", "results.json": "{}"}
    theirs |= {"report.html": "mine", "model.safetensors": "mine"}
    for name, text in theirs.items():
        Path("run", name).write_text(text)
    assert_same_run(toy.run("run"), toy.run("whole"))
    assert {path.name: path.read_text() for path in Path("run/.replaced").iterdir()} == theirs


def test_an_edited_model_card_is_kept_even_with_its_marker():
    toy.run("run", "--stop-after", 1)
    toy.run("run", "--stop-after", 2)
    assert not Path("run/.replaced").exists()
    edited = Path("run/README.md").read_text().replace("\n# ", "\n# My ")
    Path("run/README.md").write_text(edited)
    toy.run("run")
    assert Path("run/.replaced/README.md").read_text() == edited


def test_a_copy_of_a_runs_config_is_no_run(capsys):
    toy.run("first", "--stop-after", 1)
    Path("second").mkdir()
    shutil.copy("first/config.yaml", "second")
    arguments = ["train", "--config", "second/config.yaml", "--output", "second"]
    assert "is the --config file" in refused(toy.main, arguments, capsys)


@pytest.mark.parametrize("flags", [("--data", "data"), ("--data", "data/config.yaml", "--overwrite")])
def test_the_settings_of_a_data_set_are_not_taken_from_it(flags, capsys):
    toy.write_demo_data(Path("data"))
    Path("data/config.yaml").write_text("train: images\nnames: [cat]\n")
    assert "config.yaml is a part of the data" in refused(toy.main, ["train", "--output", "data", *flags], capsys)
    assert "names" in Path("data/config.yaml").read_text()


def test_the_demo_is_refused_over_a_run_on_data():
    toy.write_demo_data(Path("data"))
    toy.run("run", "--data", "data", "--stop-after", 1)
    with pytest.raises(UserError, match="without --data the demo"):
        toy.train(replace(DEMO, restart=True))


@dataclass(frozen=True, kw_only=True)
class Group:
    weights: Path | None = None
    skeleton: str | None = field(default=None, metadata=FILE_OR_NAME)


@dataclass(frozen=True, kw_only=True)
class Nested(toy.Config):
    group: Group = Group()


def test_paths_take_strings_are_stored_absolute_and_may_move():
    toy.write_demo_data(Path("h36m"))
    Path("a.pth").write_text("weights")
    config = Nested(
        **vars(DEMO) | {"data": Path("h36m"), "stop_after": 1}, group=Group(weights="a.pth", skeleton="h36m")
    )
    assert (config.output, config.data, config.group.weights) == (Path("run"), "h36m", Path("a.pth"))
    toy.train(config)
    assert f"weights: {Path('a.pth').resolve()}\n  skeleton: h36m" in Path("run/config.yaml").read_text()

    Path("b.pth").write_text("others")
    with pytest.raises(UserError, match=r"--group.weights was"):
        toy.train(replace(config, group=replace(config.group, weights="b.pth")))
    Path("a.pth").rename("h36m/a.pth")
    assert toy.train(replace(config, stop_after=2, group=replace(config.group, weights="h36m/a.pth")))["step"] == 2
