"""Settings dataclasses to and from plain dictionaries."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import Field, fields, is_dataclass, replace
from itertools import repeat
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from accelvision_common.config.paths import absolute_paths
from accelvision_common.config.settings import ONCE, TrainConfig, leaves
from accelvision_common.errors import UserError, require

Settings = TypeVar("Settings")
Config = TypeVar("Config", bound=TrainConfig)


def to_dict(settings: Any) -> Any:
    """Settings as JSON types, without those that apply to one invocation only."""
    if is_dataclass(settings):
        stored = (spec.name for spec in fields(settings) if not _is_once(spec))
        return {name: to_dict(getattr(settings, name)) for name in stored}
    if isinstance(settings, Mapping):
        return {key: to_dict(value) for key, value in settings.items()}
    if isinstance(settings, tuple | list):
        return [to_dict(value) for value in settings]
    return str(settings) if isinstance(settings, Path) else settings


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested dictionary, with its dotted name."""
    for name, value in values.items():
        yield from flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(f"{prefix}{name}", value)]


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


def restore(annotation: Any, value: Any) -> Any:
    """The inverse of `to_dict`. It builds the usual types itself, so that `predict` need not import pydantic."""
    is_union = get_origin(annotation) in (Union, UnionType)
    for kind in get_args(annotation) if is_union else [annotation]:
        origin, parts = get_origin(kind) or kind, get_args(kind)
        if isinstance(value, dict) and is_dataclass(origin):
            annotations = get_type_hints(origin)
            if not is_union or value.keys() <= annotations.keys():
                return kind(**{name: restore(annotations[name], item) for name, item in value.items()})
        elif isinstance(value, dict) and origin in (dict, Mapping) and parts:
            return {int(key) if parts[0] is int else key: restore(parts[1], item) for key, item in value.items()}
        elif isinstance(value, list) and origin in (tuple, list, Sequence) and parts:
            types = parts if origin is tuple and ... not in parts else repeat(parts[0])
            return (tuple if origin is tuple else list)(map(restore, types, value))
        elif isinstance(value, str) and kind is Path:
            return Path(value)
        elif kind in (Any, type(value)) or (origin is Literal and value in parts):
            return value
    return from_dict(annotation, value, "The model")


def _explain(kind: type, problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] not in ("unexpected_keyword_argument", "extra_forbidden"):
        return f"{name}: {problem['msg']}, not {problem['input']!r}"
    nearest = difflib.get_close_matches(name, [known for known, _, _ in leaves(kind())], n=1, cutoff=0.5)
    return f"{name} is not a setting" + (f"; did you mean {nearest[0]}?" if nearest else "")


def overlay(settings: Settings, values: Mapping[str, Any], source: object) -> Settings:
    """`settings` with some of them replaced. Groups are merged, and lists are replaced."""
    specs = fields(settings)  # type: ignore[arg-type]
    merged = to_dict(settings) | {spec.name: getattr(settings, spec.name) for spec in specs if _is_once(spec)}
    if isinstance(settings, TrainConfig):
        merged |= displaced_by(values.keys() - {"minutes"}, type(settings))
    return from_dict(type(settings), _merge(merged, values), source)


def displaced_by(given: Collection[str], kind: type[TrainConfig]) -> dict[str, Any]:
    """The settings to unset first: giving the length, or the data, in one way clears the other ways to give it."""
    length = {"steps": None, "epochs": None} if {"steps", "epochs", "minutes"}.intersection(given) else {}
    data: dict[str, Any] = {"data": None, **dict.fromkeys(kind.part_flags, ())}
    return length | (data if data.keys() & set(given) else {})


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
