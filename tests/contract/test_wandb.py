"""What W&B gets, read back from the real client's offline runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
import yaml
from wandb_workspaces.workspaces import Workspace

from accelvision_common.tracking.dashboard import workspace
from tests.support import ROOT, finish, refused, results, start


def records(run):
    [folder] = Path(run).glob("wandb/offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(folder)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return list(map(json.loads, lines))


def logged_keys(run):
    """The summary gets the last value of each key. Media are spread over several, as in samples/faces.path."""
    return {key.partition(".")[0] for record in records(run) for key in record.get("summary", {}).get("update", ())}


def shown_keys(panel):
    table = [panel.table_name] if hasattr(panel, "table_name") else []
    return [*getattr(panel, "y", ()), *getattr(panel, "media_keys", ()), *table]


def test_every_panel_shows_a_key_that_is_logged(subject, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(Path("staged").resolve()))
    run = subject.train("run", "--steps", 2, "--wandb.mode", "offline", "--wandb.artifact")
    view = workspace(subject.name, subject.app.panels, "someone", "project")
    panels = [panel for section in view.sections for panel in section.panels]
    assert view._to_model().model_dump_json()
    assert all(map(shown_keys, panels))
    assert {key for panel in panels for key in shown_keys(panel)} | {"global_step"} <= logged_keys(run)
    assert {f"best/{name}" for name in results(run)["best"]} <= logged_keys(run)

    [model] = [record["artifact"] for record in records(run) if record.get("artifact", {}).get("type") == "model"]
    assert [entry["path"] for entry in model["manifest"]["contents"]] == ["model.safetensors"]


def test_dashboard_saves_the_workspace_or_says_why_not(subjects, monkeypatch, capsys):
    main, saved = subjects("east").main, []
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: False)
    assert "wandb login" in refused(main, ["dashboard"], capsys)

    monkeypatch.setattr(wandb, "login", lambda prompt, verify: True)
    monkeypatch.setattr(Workspace, "save", lambda view: saved.append((view.entity, view.project, view.name)))
    monkeypatch.setattr(Workspace, "url", "the address")
    main(["dashboard", "--entity", "lab"])
    assert (saved, capsys.readouterr().out) == ([("lab", "accelvision-east", "east")], "the address\n")


def sweep_of(name):
    """The file, and the flags of one trial as an agent would spell them."""
    sweep = yaml.safe_load((ROOT / "packages" / name / "sweep.yaml").read_text())
    chosen = {
        key: spec.get("value") or spec.get("min", spec.get("values", [None])[0])
        for key, spec in sweep["parameters"].items()
    }
    return sweep, [f"--{key}={value}" for key, value in chosen.items() if key not in ("preset", "data", "face_model")]


def test_each_trial_of_a_sweep_has_its_own_folder(product, monkeypatch):
    sweep, flags = sweep_of(product.name)
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    for trial in "ab":
        monkeypatch.setenv("WANDB_RUN_ID", trial)
        product.main(product.command("unused", *flags, "--steps", 1))
        best = results(f"runs/{product.name}-sweep/trial-{trial}")["best"]
        assert sweep["metric"]["name"].removeprefix("val/") in best


@pytest.mark.slow
def test_a_trial_runs_through_the_launcher(subjects, monkeypatch):
    sweep, flags = sweep_of("cyclegan")
    assert sweep["command"] == ["accelerate", "launch", "-m", "${program}", "${args}"]
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_RUN_ID", "trial1")
    _, *settings = subjects("cyclegan").command("unused", *flags, "--wandb.mode=auto", "--sync_bn=False", "--ema=None")
    end = finish(start(sweep["program"], *settings))
    assert end.returncode == 0, end.stderr
    assert sweep["metric"]["name"] in logged_keys("runs/cyclegan-sweep/trial-trial1")
