"""A run stores its split, its model records its training samples, and no score includes those silently."""

import csv
import json
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from accelvision_common.cli.parsing import parse_config
from tests.contract.subjects import TASKS
from tests.contract.test_splits import write_split
from tests.support import assert_same_run, last_checkpoint, refused, results


@pytest.fixture(scope="module", params=TASKS)
def trained(request, subjects, tmp_path_factory):
    """A subject on data without splits, and its finished run."""
    folder, subject = tmp_path_factory.mktemp("unsplit"), subjects(request.param)
    write_split(subject.name, folder / "data", 12, seed=0)
    flags = [str(folder / "data") if word == subject.data else word for word in subject.flags]
    subject = replace(subject, flags=[*flags, "--val-fraction", "0.25"])
    return subject, subject.train(folder / "run")


def split_of(run):
    samples = json.loads(Path(run, "split.json").read_text())["samples"]
    return {split: {one["digest"] for one in samples if one["split"] == split} for split in ("train", "val")}


def evaluate(subject, capsys, *arguments):
    capsys.readouterr()
    subject.main(["evaluate", *arguments])
    output = capsys.readouterr()
    return json.loads(output.out), output.err


def test_evaluate_scores_the_validation_samples_and_lists_all(trained, capsys):
    subject, run = trained
    scores, said = evaluate(subject, capsys, "--model", run, "--data", subject.data, "--output", "scores")
    split, goal, best = split_of(run), results(run)["goal"], results(run)["best"]
    assert (scores["samples"], scores["trained_on"]) == (len(split["val"]), 0)
    assert f"Left out {len(split['train'])} " in said
    assert "validation samples" in said
    for name in (goal, f"{goal}_low", f"{goal}_high"):
        assert scores[name] == pytest.approx(best[name], rel=1e-3, abs=1e-5)
    assert scores[f"{goal}_low"] <= scores[f"{goal}_high"]
    with Path("scores/samples.csv").open(encoding="utf-8-sig") as file:
        column = [row["trained_on"] for row in csv.DictReader(file)]
    assert (column.count("1"), column.count("0")) == (len(split["train"]), len(split["val"]))


def test_evaluate_scores_new_samples_whole_and_names_training_samples(trained, capsys):
    subject, run = trained
    write_split(subject.name, Path("new"), 4, seed=5)
    scores, said = evaluate(subject, capsys, "--model", run, "--data", "new")
    assert (scores["samples"], scores["trained_on"]) == (8 if subject.name == "cyclegan" else 4, 0)
    assert "Left out" not in said

    tuned = subject.train("tuned", "--data", "new", "--val-fraction", 0, "--init", run, "--steps", 1)
    scores, said = evaluate(subject, capsys, "--model", tuned, "--data", "new")
    assert scores["trained_on"] == scores["samples"]
    assert "training samples" in said
    scores, _ = evaluate(subject, capsys, "--model", tuned, "--data", subject.data, "--max-samples", 2)
    assert (scores["samples"], scores["trained_on"]) == (4 if subject.name == "cyclegan" else 2, 0)


def test_evaluate_scores_every_source_whatever_splits_the_others_have(trained, capsys):
    subject, run = trained
    for seed, folder in enumerate(("export/train", "export/test", "new"), 5):
        write_split(subject.name, Path(folder), 4, seed)
    each = 8 if subject.name == "cyclegan" else 4
    for sources, count in (("export new", 2 * each), ("export/train export/test", each)):
        assert evaluate(subject, capsys, "--model", run, "--data", *sources.split())[0]["samples"] == count


def test_what_a_parent_trained_on_is_never_held_out(trained, capsys):
    subject, run = trained
    write_split(subject.name, Path("more"), 4, seed=5)
    flags = ["--init", run, "--seed", 3, "--steps", 1]
    tuned = split_of(subject.train("tuned", "--data", subject.data, "more", *flags))
    assert tuned["val"]
    assert tuned["val"].isdisjoint(split_of(run)["train"])

    whole = subject.train("whole", "--val-fraction", 0, "--steps", 1)
    capsys.readouterr()
    assert not split_of(subject.train("again", "--init", whole, "--steps", 1))["val"]
    assert "no validation" in capsys.readouterr().err


def test_a_resume_derives_no_split_and_names_new_samples(trained, monkeypatch, capsys):
    subject, run = trained
    subject.train("run", "--stop-after", 2)
    shutil.copytree(last_checkpoint("run"), "alone")
    monkeypatch.delattr("accelvision_common.data.loading.hold_out")
    write_split(subject.name, Path("more"), 4, seed=5)
    assert " new, such as more/" in refused(
        subject.main, subject.command("run", "--data", subject.data, "more"), capsys
    )
    assert_same_run(run, subject.train("run"))
    assert split_of(subject.train("fork", "--resume-from", "alone", "--stop-after", 3)) == split_of(run)


@pytest.mark.parametrize("task", TASKS)
def test_the_default_preset(task):
    definition = import_module(f"{task}.definition").TASK
    table = definition.legacy_flags["train"]

    def preset(*arguments):
        return parse_config(definition.presets, arguments, table, task, "").preset

    theirs = {"cyclegan": "--ngf", "refinenet": "--random-seed", "east": "--epoch_num", "face3d": "--n_epochs"}
    assert preset() == "demo"
    assert preset("--data", "data") == preset("--data", "data", "--lr", "0.1", "--batch_size", "4") == "best"
    assert preset("--data", "data", theirs.get(task, "--metric_print_interval"), "8") == "paper"


@pytest.mark.parametrize("trained", ["east"], indirect=True)
def test_the_command_that_began_a_paper_run_resumes_it(trained):
    subject, _ = trained
    flags = ["train", *subject.flags, "--steps", 2, "--wandb.mode", "disabled"]
    flags = [word for word in flags if word not in ("--preset", "demo", "quick")]
    subject.main([*flags, "--preset", "paper", "--stop-after", 1])
    subject.main(flags)
    [run] = Path("runs").iterdir()
    assert (run.name, results(run)["finished"]) == ("east-paper-data", True)
