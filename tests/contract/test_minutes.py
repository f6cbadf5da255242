"""--minutes sets the number of steps once. The tests use a fake clock, on which an update takes a second."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from accelvision_common.training import session
from accelvision_common.training import time_budget as budget
from accelvision_common.training.step.updater import Updater
from tests.contract.jobs import succeed
from tests.contract.subjects import SIXTH, fast_only_on
from tests.support import assert_same_run, refused, results
from tint.definition import TASK


def stand_in_clock(patch):
    clock = SimpleNamespace(now=0.0)
    update = Updater.update

    def timed(self, *arguments, **options):
        clock.now += 1 + self._runtime.rank  # the second process is slower
        return update(self, *arguments, **options)

    patch.setattr(Updater, "update", timed)
    for module in (budget, session):
        patch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for cost in ("_START_AND_END_SECONDS", "_REPORT_SECONDS"):
        patch.setattr(budget, cost, 0.0)
    patch.setattr(budget, "_SAVED_BYTES_PER_SECOND", float("inf"))
    return clock


def timed(subject, output, *arguments):
    """The contract's command line without its --steps."""
    command = subject.command(output, *arguments)
    at = len(command) - len(arguments) - command[: len(command) - len(arguments)][::-1].index("--steps") - 1
    return command[:at] + command[at + 2 :]


def stored(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


@fast_only_on(SIXTH)
def test_the_run_ends_on_time_and_is_the_run_of_that_many_steps(subject, monkeypatch):
    clock = stand_in_clock(monkeypatch)
    subject.main(timed(subject, "run", "--minutes", 0.25, "--stop-after", 2))
    steps = stored("run")["steps"]
    subject.main(timed(subject, "run", "--minutes", 0.25))
    assert results("run").items() >= {"finished": True, "step": steps}.items()
    assert clock.now == pytest.approx(15, abs=1)

    monkeypatch.setattr(session, "fit_steps", None)  # nothing below may measure
    assert_same_run("run", subject.train("counted", "--steps", steps, "--minutes", 0.25))


def test_a_python_program_resumes_with_the_measured_length(monkeypatch):
    stand_in_clock(monkeypatch)
    config = replace(TASK.presets["demo"], output="run", minutes=0.5, device="cpu")
    steps = TASK.train(replace(config, stop_after=1))["total_steps"]
    assert steps == 27  # of 30 seconds, the rehearsal took three
    monkeypatch.setattr(session, "fit_steps", None)
    assert TASK.train(config).items() >= {"finished": True, "step": steps}.items()


def test_a_runs_time_cannot_change_and_its_length_can(subjects, monkeypatch, capsys):
    stand_in_clock(monkeypatch)
    subject = subjects("tint")
    subject.main(timed(subject, "run", "--minutes", 0.1))
    assert "--minutes was 0.1, and is now 0.2" in refused(subject.main, timed(subject, "run", "--minutes", 0.2), capsys)
    subject.main(["train", "--output", "run", "--steps", 9])
    assert results("run")["step"] == 9

    subject.main(["train", "--config", "run/config.yaml", "--output", "repeated"])
    subject.main(["train", "--config", "run/config.yaml", "--output", "longer", "--minutes", 0.5])
    assert (results("repeated")["step"], results("longer")["step"]) == (9, 27)


def test_a_time_that_is_too_short_is_said(subjects, monkeypatch, capsys):
    stand_in_clock(monkeypatch)
    subjects("tint").main(timed(subjects("tint"), "run", "--minutes", 0.01))
    assert "leave too little of --minutes 0.01" in capsys.readouterr().err
    assert results("run")["finished"]


@pytest.mark.slow
def test_all_ranks_take_the_slowest_ones_length(subjects):
    subject = subjects("tint")
    succeed(subject.main, timed(subject, "run", "--minutes", 0.5), processes=2, fault=stand_in_clock)
    assert results("run").items() >= {"finished": True, "step": 12}.items()  # (30 - 3 * 2) / 2
