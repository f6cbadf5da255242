"""Settings dataclasses to and from plain dictionaries."""

import difflib
from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from accelvision_common.config.paths import absolute_paths
from accelvision_common.config.settings import ONCE, TrainConfig, leaves
from accelvision_common.errors import UserError, require

Settings = TypeVar("Settings")
Config = TypeVar("Config", bound=TrainConfig)


def to_dict(settings: Any) -> Any:
    """Settings as JSON types, less those that concern only one invocation."""
    if is_dataclass(settings):
        stored = (spec.name for spec in fields(settings) if not _is_once(spec))
        return {name: to_dict(getattr(settings, name)) for name in stored}
    if isinstance(settings, Mapping):
        return {key: to_dict(value) for key, value in settings.items()}
    if isinstance(settings, tuple | list):
        return [to_dict(value) for value in settings]
    return str(settings) if isinstance(settings, Path) else settings


def _is_once(spec: Field[Any]) -> bool:
    return ONCE.items() <= spec.metadata.items()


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


def overlay(settings: Settings, values: Mapping[str, Any], source: object) -> Settings:
    """`settings` with some of them replaced. Groups are merged, and lists replaced whole."""
    specs = fields(settings)  # type: ignore[arg-type]
    merged = to_dict(settings) | {spec.name: getattr(settings, spec.name) for spec in specs if _is_once(spec)}
    if isinstance(settings, TrainConfig) and values.keys() & {"steps", "epochs"}:
        merged.update(steps=None, epochs=None)  # one way to give the length displaces the other
    if isinstance(settings, TrainConfig) and values.keys() & {"data", *settings.part_flags}:
        merged.update(dict.fromkeys(settings.part_flags, ()), data=None)  # and so does one way to name the data
    return from_dict(type(settings), _merge(merged, values), source)


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        name = str(key).replace("-", "_")
        require(name == str(key) or name not in changes, f"{name} is set twice, once as {key}. Remove one of them.")
        is_group = isinstance(value, Mapping) and isinstance(base.get(name), Mapping) and base[name]
        merged[name] = _merge(base[name], value) if is_group else value
    return merged


def with_absolute_paths(config: Config) -> Config:
    """The same settings, valid from any working directory."""
    config = replace(config, output=config.run_folder)
    return replace(config, **absolute_paths(config))
