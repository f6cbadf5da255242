"""Settings that were stored in an earlier format, brought up to the present one.

A setting that is added to a `Config` or to a model's spec declares what the files that predate it meant:

    holdout: Literal["groups", "files"] = field(default="groups", metadata=since(2, before="files"))

A stored run or model therefore never takes a value from today's defaults or presets.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_type_hints

from accelvision_common.config import since
from accelvision_common.settings import to_dict

__all__ = ["migrate", "newer_than", "since"]


def migrate(kind: Any, values: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The `values` of the dataclass `kind` as stored in format `version`, with the settings added since then."""
    annotations, migrated = get_type_hints(kind), dict(values)
    for spec in fields(kind):
        annotation = annotations[spec.name]
        if spec.name in values:
            migrated[spec.name] = _migrate_groups(annotation, values[spec.name], version)
        elif spec.metadata.get("since", 1) > version:
            before = spec.metadata["before"]
            migrated = {spec.name: to_dict(before(values) if callable(before) else before), **migrated}
        elif is_dataclass(annotation) and (group := migrate(annotation, {}, version)):
            migrated = {spec.name: group, **migrated}
    return migrated


def _migrate_groups(annotation: Any, value: Any, version: int) -> Any:
    """Follow `Group`, `Group | None` and `tuple[Group, ...]`."""
    if is_dataclass(annotation):
        return migrate(annotation, value, version) if isinstance(value, Mapping) else value
    for inner in get_args(annotation):
        if is_dataclass(inner) and isinstance(value, list):
            value = [_migrate_groups(inner, item, version) for item in value]
        else:
            value = _migrate_groups(inner, value, version)
    return value


def newer_than(settings: Any, version: int) -> dict[str, Any]:
    """The part of `to_dict(settings)` that format `version` did not have, less what may change on resume."""
    newer = {}
    for spec in fields(settings):
        value = getattr(settings, spec.name)
        if "kind" in spec.metadata:
            continue
        if spec.metadata.get("since", 1) > version:
            newer[spec.name] = to_dict(value)
        elif is_dataclass(value) and (group := newer_than(value, version)):
            newer[spec.name] = group
    return newer
