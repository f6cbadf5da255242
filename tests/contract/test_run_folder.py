"""Training never destroys the user's files or its own earlier results."""

import multiprocessing
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from accelvision_common.training.step.updater import Updater
from tests.contract.jobs import run_job
from tests.contract.subjects import SIXTH, STEPS, Subject, fast_only_on, only_on
from tests.support import assert_same_run, last_checkpoint, refused, results

THEIRS = {
    "config.yaml": "# mine\nseed: 0\n",
    "report.html": "<p>mine</p>",
    "metrics.jsonl": '{"global_step": 900, "mine": 1}\n',
    "results.json": "[1, 2]",
    "README.md": "mine",
    "samples/step-0000900-mine.jpg": "mine, numbered",
    "samples/photo.jpg": "my photo",
    "checkpoints/step-9/model.pt": "another trainer's",
    ".partial-notes": "my notes",
}


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


@only_on(SIXTH)
def test_a_users_files_survive_and_change_nothing(subject, unbroken, capsys):
    write("run", THEIRS)
    said = refused(subject.main, subject.command("run", "--config", "run/config.yaml"), capsys)
    assert "run/config.yaml is the --config file" in said

    subject.train("run")
    assert ".replaced" in capsys.readouterr().err
    for name, text in THEIRS.items():
        moved = Path("run/.replaced", name)
        assert (moved if moved.exists() else Path("run", name)).read_text() == text
    assert Path("run/samples/photo.jpg").exists()
    shutil.rmtree("run/checkpoints/step-9")
    assert_same_run(unbroken, "run")


@fast_only_on(SIXTH)
def test_the_demo_is_never_trained_over_a_run(subject, unbroken, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(Updater, "update", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            subject.train("run")
    assert_same_run(unbroken, _with_only_its_folder(subject))
    _with_only_its_folder(subject, "--restart", "--stop-after", 1)
    assert "without --restart and --stop-after" in capsys.readouterr().err
    assert Path("run/config.yaml").read_text() == Path("run.old/config.yaml").read_text()
    assert not Path("run/demo-data").exists()


def _with_only_its_folder(subject, *arguments):
    subject.main(["train", "--output", "run", *arguments])
    return "run"


@fast_only_on(SIXTH)
def test_lengthening_keeps_the_finished_model(subject, unbroken):
    shutil.copytree(unbroken, "run")
    subject.train("run", "--steps", STEPS + 1, "--keep", 1)
    kept = Path(f"run/finished/step-{STEPS:07d}")
    assert (kept / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()
    assert results(kept) == results(unbroken)
    assert not Path("run/.replaced").exists()


@fast_only_on(SIXTH)
def test_names_that_are_not_utf8(subject):
    odd = os.fsdecode(b"caf\xe9")
    subject = Subject.create(subject.name, Path(odd).resolve())
    subject.train(f"{odd}-run", "--steps", 2, "--stop-after", 1)
    subject.main(["train", "--output", f"{odd}-run"])
    assert results(f"{odd}-run")["finished"]
    assert "caf" in Path(f"{odd}-run/report.html").read_text(encoding="utf-8")


def hang_up(patch):
    """In the first update stderr goes away, and SIGHUP reaches the process and its workers."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    update = Updater.update

    def hung_up(*arguments):
        patch.setattr(Updater, "update", update)
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, sys.stderr.fileno())
        for process in (*multiprocessing.active_children(), multiprocessing.current_process()):
            os.kill(process.pid, signal.SIGHUP)
        return update(*arguments)

    patch.setattr(Updater, "update", hung_up)


@pytest.mark.slow
@only_on("refinenet")
def test_a_dropped_session_saves_and_resumes_exactly(subject, unbroken):
    [end] = run_job(subject.main, subject.command("run", "--workers", 1, "--save-every", 100), fault=hang_up)
    assert end.returncode == 128 + signal.SIGHUP, end.stderr
    assert last_checkpoint("run").name in ("step-0000001", "step-0000002")
    assert_same_run(unbroken, subject.train("run", "--workers", 0))
