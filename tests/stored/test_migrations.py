"""Every setting that a stored run or model lacks is in a migration table, so that no default stands in for it."""

from importlib import import_module
from pathlib import Path

import pytest

from accelvision_common.config.settings import leaves
from accelvision_common.storage.config_file import read_settings
from accelvision_common.storage.model_file import read_model
from tests.support import stored_model

RUNS = sorted(Path(__file__).parent.glob("format-*/*/run"))


def has(values, name):
    group, _, rest = name.partition(".")
    return group in values and (not rest or values[group] is None or has(values[group], rest))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.parent.name}-{run.parent.name}")
def test_no_setting_is_left_to_a_default(run):
    task = run.parent.name
    kind = import_module(task).Config
    values = read_settings(run / "config.yaml", kind)
    assert [name for name, _, mark in leaves(kind()) if mark == "maths" and not has(values, name)] == []

    spec, model = stored_model(task, run).spec, read_model(run, task)
    values = model.settings
    assert [name for name, _, _ in leaves(spec) if not has(values, name)] == []
