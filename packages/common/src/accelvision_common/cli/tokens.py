"""Flags in every spelling that users give them, as the tokens that tyro takes."""

import ast
import difflib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from accelvision_common.cli.original_flags import Argument
from accelvision_common.config.settings import flag
from accelvision_common.errors import UserError, require

_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def to_tokens(kind: type, arguments: Sequence[Argument], other_names: Collection[str]) -> list[str]:
    """The arguments as tyro wants them. W&B's sweeps give a switch with a value, and a list as Python prints it."""
    types = dict(_field_types(kind))
    switches = {name for name, annotation in types.items() if annotation is bool}
    known = {"help", *types, *map(_negated, switches)}
    chosen: dict[str, list[str]] = {}
    for argument in arguments:
        name, values = argument.name, argument.values
        if name not in known and not _is_element(name, types):
            raise _unknown(name, [*known, *other_names])
        if len(values) == 1 and _takes_a_list(types.get(name)):
            values = _list_items(values[0])
        if name in switches and values:
            truth = _TRUTH.get(" ".join(values).lower())
            require(truth is not None, f"{flag(name)} is a switch: give it alone, or with true or false.")
            chosen[name] = [flag(name if truth else _negated(name))]
        else:
            setting = next((switch for switch in switches if _negated(switch) == name), name)
            chosen[setting] = [f"{flag(name)}={values[0]}"] if len(values) == 1 else [flag(name), *values]
    return [token for tokens in chosen.values() for token in tokens]


def setting_names(kind: type, arguments: Sequence[Argument]) -> list[str]:
    """The settings that these arguments set."""
    flags = {argument.name for argument in arguments}
    return [name for name, _ in _field_types(kind) if name in flags or _negated(name) in flags]


def _field_types(kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    annotations = get_type_hints(kind)
    for spec in fields(kind):
        if is_dataclass(annotations[spec.name]):
            yield from _field_types(annotations[spec.name], f"{prefix}{spec.name}.")
        else:
            yield prefix + spec.name, annotations[spec.name]


def _takes_a_list(annotation: Any) -> bool:
    return any(get_origin(choice) is tuple for choice in (annotation, *get_args(annotation)))


def _list_items(text: str) -> tuple[str, ...]:
    """The items of "[256, 384]". Any other text is one item."""
    with suppress(ValueError, SyntaxError):
        if text.startswith("[") and isinstance(items := ast.literal_eval(text), list):
            return tuple(map(str, items))
    return (text,)


def _is_element(name: str, types: Collection[str]) -> bool:
    """Whether `name` reaches into a list of groups, as --stages.1.size does. tyro checks those."""
    return any(name.startswith(f"{known}.") for known in types)


def _negated(name: str) -> str:
    group, dot, leaf = name.rpartition(".")
    return f"{group}{dot}no_{leaf}"


def _unknown(name: str, known: Sequence[str]) -> UserError:
    in_a_group = [candidate for candidate in sorted(known) if candidate.endswith(f".{name}")]
    nearest = in_a_group or difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    hint = f"Did you mean {' or '.join(map(flag, nearest))}?" if nearest else "See --help."
    return UserError(f"There is no flag {flag(name)}. {hint}")
