"""Settings dataclasses to and from plain dictionaries and YAML."""

import difflib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from accelvision_common.config import ONCE, TrainConfig, leaves
from accelvision_common.data.text import load_yaml
from accelvision_common.errors import UserError, require
from accelvision_common.hub import is_on_hub
from accelvision_common.storage.formats import check_version, version_of

Settings = TypeVar("Settings")
Config = TypeVar("Config", bound=TrainConfig)


def to_dict(settings: Any) -> Any:
    """Settings as JSON types, less those that concern only one invocation."""
    if is_dataclass(settings):
        stored = (spec.name for spec in fields(settings) if spec.metadata != ONCE)
        return {name: to_dict(getattr(settings, name)) for name in stored}
    if isinstance(settings, Mapping):
        return {key: to_dict(value) for key, value in settings.items()}
    if isinstance(settings, tuple | list):
        return [to_dict(value) for value in settings]
    return str(settings) if isinstance(settings, Path) else settings


def from_dict(kind: type[Settings], values: Mapping[str, Any], source: object) -> Settings:
    """Build and type-check settings. `source` names where the values came from, for messages."""
    import pydantic  # slow to import, and `--help` does not need it

    try:
        return pydantic.TypeAdapter(kind).validate_python(values, extra="forbid")
    except pydantic.ValidationError as error:
        lines = [f"  {_explain(kind, problem)}" for problem in error.errors()]
        raise UserError("\n".join([f"{source} has settings that cannot be used:", *lines])) from None


def _explain(kind: type, problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] not in ("unexpected_keyword_argument", "extra_forbidden"):
        return f"{name}: {problem['msg']}, not {problem['input']!r}"
    nearest = difflib.get_close_matches(name, [known for known, _, _ in leaves(kind())], n=1, cutoff=0.5)
    return f"{name} is not a setting" + (f"; did you mean {nearest[0]}?" if nearest else "")


def overlay(config: Config, values: Mapping[str, Any], source: object) -> Config:
    """`config` with some of its settings replaced. Groups are merged, and lists replaced whole."""
    merged = to_dict(config)
    if values.keys() & {"steps", "epochs"}:  # one way to give the length displaces the other
        merged.update(steps=None, epochs=None)
    return from_dict(type(config), _merge(merged, values), source)


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        name = str(key).replace("-", "_")
        is_group = isinstance(value, Mapping) and isinstance(base.get(name), Mapping) and base[name]
        merged[name] = _merge(base[name], value) if is_group else value
    return merged


def with_absolute_paths(config: Config) -> Config:
    """The same settings, valid from any working directory."""
    changes: dict[str, Any] = {"output": config.run_folder.resolve()}
    for spec in fields(config):
        value = getattr(config, spec.name)
        if is_on_hub(str(value)):
            continue
        if isinstance(value, Path):
            changes[spec.name] = value.expanduser().resolve()
        elif spec.name in ("data", "val_data") and value:
            changes[spec.name] = str(Path(value).expanduser().resolve())
    return replace(config, **changes)


def to_yaml(config: TrainConfig) -> str:
    header = {"format": version_of("config"), "task": config.task}
    return yaml.safe_dump(header | to_dict(config), sort_keys=False, allow_unicode=True)


def read_yaml(path: Path, task: str) -> dict[str, Any]:
    """The settings in a YAML file, which a user or `to_yaml` wrote."""
    values = load_yaml(path)
    values = {} if values is None else values
    require(isinstance(values, dict), f"{path} must hold settings as `name: value` lines.")
    check_version("config", values.pop("format", version_of("config")), path)
    owner = values.pop("task", task)
    require(owner == task, f"{path} holds settings of {owner}, not of {task}.")
    return dict(values)
