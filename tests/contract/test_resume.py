"""After any interruption, the same command gives the result of an uninterrupted run."""

import itertools
import json
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

from tests.contract import faults
from tests.contract.jobs import run_job, succeed
from tests.contract.subjects import SIXTH, only_on
from tests.support import assert_same_run, last_checkpoint, refused


def test_stops_in_an_epoch_and_at_a_stage_boundary_with_other_workers(subject, unbroken):
    lengths = json.loads((last_checkpoint(unbroken) / "state.json").read_text())["tally"]["stage_steps"]
    boundaries = [end for end in itertools.accumulate(lengths[:-1]) if end]
    for stop, workers in zip(sorted({1, *boundaries[:1]}), (2, 0), strict=False):
        subject.train("run", "--stop-after", stop, "--workers", workers)
        assert last_checkpoint("run").name == f"step-{stop:07d}"
    assert_same_run(unbroken, subject.train("run", "--workers", 0))


@only_on(SIXTH)
def test_damaged_checkpoints_are_named_and_the_one_before_is_used(subject, unbroken, capsys):
    subject.train("run", "--save-every", 1, "--keep", 5, "--stop-after", 5)
    cut, flipped, missing = (Path(f"run/checkpoints/step-000000{step}") for step in (3, 4, 5))
    (cut / "weights.safetensors").write_bytes((cut / "weights.safetensors").read_bytes()[:-1])
    content = bytearray((flipped / "state.safetensors").read_bytes())
    content[-9] ^= 1
    (flipped / "state.safetensors").write_bytes(content)
    (missing / "state.json").unlink()
    subject.train("run")
    said = capsys.readouterr().err
    assert all(f"{folder.name} is damaged" in said for folder in (cut, flipped, missing))
    assert "from step 2" in said
    assert_same_run(unbroken, "run")


@only_on(SIXTH)
def test_a_folder_that_cannot_be_written_is_refused(subject, capsys):
    Path("file").touch()  # in the way even of root, whom permissions do not stop
    assert "Cannot write to" in refused(subject.main, subject.command("file/run"), capsys)


@pytest.mark.slow
@only_on(SIXTH, "cyclegan")
def test_sigkill_while_writing(subject, unbroken):
    kills = 0
    for flush in itertools.count(4, 7):
        [end] = run_job(subject.main, subject.command("run"), fault=partial(faults.kill_at_flush, flush))
        if end.returncode == 0:
            break
        assert end.returncode == -signal.SIGKILL, end.stderr
        kills += 1
    assert kills >= 3
    assert_same_run(unbroken, "run")
    assert not list(Path("run").rglob(".partial*"))


@pytest.mark.slow
@only_on("cyclegan")
def test_a_full_disk_is_one_message_and_loses_nothing(subject, unbroken):
    subject.train("run", "--stop-after", 1)
    shutil.copytree("run/checkpoints", "before")
    [end] = run_job(subject.main, subject.command("run"), fault=faults.small_disk)
    assert (end.returncode, "error: Cannot write" in end.stderr, "Traceback" in end.stderr) == (1, True, False)
    assert _contents("run/checkpoints") == _contents("before")
    assert_same_run(unbroken, subject.train("run"))


@pytest.mark.slow
def test_on_two_machines_a_death_ends_the_job_and_it_resumes_exactly(subject):
    succeed(subject.main, subject.command("whole"), processes=2)
    command, two = subject.command("run"), {"processes": 2, "machines": True}
    survivor, dead = run_job(subject.main, command, fault=partial(faults.kill_rank, 1, 4), **two)
    assert (survivor.returncode, dead.returncode) == (1, -signal.SIGKILL)
    assert "from step 2" in succeed(subject.main, command, **two).stderr
    assert_same_run("whole", "0/run")
    assert not list(Path("1").iterdir())


def _contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
