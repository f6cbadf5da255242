"""A program written against a release keeps working: additions pass, and removals and changes fail."""

from importlib import import_module
from pathlib import Path

import pydantic
import pytest
import yaml

import accelvision_common
from accelvision_common import api
from tests.release import surface

RELEASES = {path.stem: yaml.safe_load(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.yaml"))}

in_each_release = pytest.mark.parametrize(
    ("task", "released"),
    [
        pytest.param(task, record[task], id=f"{version}-{task}")
        for version, record in RELEASES.items()
        for task in surface.TASKS
    ],
)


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


@in_each_release
def test_config_keeps_its_fields(task, released):
    assert_keeps_fields(import_module(task).Config, released["config"])


@in_each_release
def test_presets_keep_their_values(task, released):
    defaults = {name: default for name, (default, _) in released["config"].items()}
    for name, changes in released["presets"].items():
        now = surface.values(import_module(task).PRESETS[name])
        assert {key: now[key] for key in defaults} == defaults | changes, name


@in_each_release
def test_commands_keep_their_flags(task, released):
    for command in ("train", "check"):
        assert surface.arguments_of(task, command) is import_module(task).Config
        assert surface.takes(task, command, "config", ["empty.yaml"])
    for command, flags in released["flags"].items():
        assert_keeps_fields(surface.arguments_of(task, command), flags)


@in_each_release
def test_commands_keep_the_originals_flags(task, released):
    tables = released["original_flags"]
    assert not surface.takes(task, "train", "never_released", ["1"])
    assert not surface.takes(task, "train", "never_released", None)
    for command, flags in (*tables.items(), ("check", tables["train"])):
        taken = {flag: None if value is None else value.split() for flag, value in flags.items()}
        assert not [flag for flag, given in taken.items() if not surface.takes(task, command, flag, given)], command


@in_each_release
def test_python_keeps_its_names_and_signatures(task, released):
    assert issubclass(accelvision_common.UserError, Exception)
    assert issubclass(accelvision_common.RunError, Exception)
    objects = surface.public_objects(task)
    for holder, members in released["python"].items():
        for name, parameters in members.items():
            member = getattr(objects[holder], name)
            if parameters is not None:
                assert_keeps_parameters(member, parameters)


@pytest.mark.parametrize("version", [version for version, record in RELEASES.items() if "api" in record])
def test_an_outside_task_need_not_change(version):
    now = surface.api_surface()
    for name, released in RELEASES[version]["api"].items():
        assert set(now[name]["abstract"]) <= set(released["abstract"]), name
        if released["parameters"] is not None:
            assert_keeps_parameters(getattr(api, name), released["parameters"])


def test_this_version_is_recorded():
    assert accelvision_common.__version__ in RELEASES


@pytest.fixture(autouse=True)
def _empty_settings(_in_scratch_folder):
    Path("empty.yaml").write_text("{}\n")
