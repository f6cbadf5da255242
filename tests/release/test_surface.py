"""A program written against a release keeps working: additions pass, and removals and changes fail."""

from importlib import import_module
from pathlib import Path

import pydantic
import pytest
import yaml

import accelvision_common
from tests.release import surface

RELEASED = yaml.safe_load(Path(__file__).with_name("0.1.0.yaml").read_text())

pytestmark = pytest.mark.parametrize("task", surface.TASKS)


def assert_keeps_fields(kind, released):
    now = surface.settings(kind)
    assert not released.keys() - now.keys()
    assert not [name for name in now.keys() - released.keys() if now[name][1] == surface.REQUIRED]
    for name, (default, examples) in released.items():
        annotation, present = now[name]
        assert default in (present, surface.REQUIRED), name
        adapter = pydantic.TypeAdapter(annotation, config={"arbitrary_types_allowed": True})
        for example in examples:
            assert surface.plain(adapter.validate_python(example)) == example, name


def assert_keeps_parameters(function, released):
    now = surface.parameters(function)
    by_position = [name for name, (positional, _) in released.items() if positional]
    assert [name for name, (positional, _) in now.items() if positional][: len(by_position)] == by_position
    assert not released.keys() - now.keys()
    for name, (_, default) in now.items():
        if name in released:
            assert released[name][1] in (default, surface.REQUIRED), f"{function}: {name}"
        else:
            assert default != surface.REQUIRED, f"{function}: {name}"


def test_config_keeps_its_fields(task):
    assert_keeps_fields(import_module(task).Config, RELEASED[task]["config"])


def test_presets_keep_their_values(task):
    defaults = {name: default for name, (default, _) in RELEASED[task]["config"].items()}
    for name, changes in RELEASED[task]["presets"].items():
        now = surface.values(import_module(task).PRESETS[name])
        assert {key: now[key] for key in defaults} == defaults | changes, name


def test_commands_keep_their_flags(task):
    for command in ("train", "check"):
        assert surface.arguments_of(task, command) is import_module(task).Config
        assert surface.takes(task, command, "config", ["empty.yaml"])
    for command, flags in RELEASED[task]["flags"].items():
        assert_keeps_fields(surface.arguments_of(task, command), flags)


def test_commands_keep_the_originals_flags(task):
    tables = RELEASED[task]["original_flags"]
    assert not surface.takes(task, "train", "never_released", ["1"])
    assert not surface.takes(task, "train", "never_released", None)
    for command, flags in (*tables.items(), ("check", tables["train"])):
        taken = {flag: None if value is None else value.split() for flag, value in flags.items()}
        assert not [flag for flag, given in taken.items() if not surface.takes(task, command, flag, given)], command


def test_python_keeps_its_names_and_signatures(task):
    assert issubclass(accelvision_common.UserError, Exception)
    assert issubclass(accelvision_common.RunError, Exception)
    objects = surface.public_objects(task)
    for holder, members in RELEASED[task]["python"].items():
        for name, parameters in members.items():
            member = getattr(objects[holder], name)
            if parameters is not None:
                assert_keeps_parameters(member, parameters)


@pytest.fixture(autouse=True)
def _empty_settings(_in_scratch_folder):
    Path("empty.yaml").write_text("{}\n")
