"""From a command line to typed settings: the preset, then the YAML file, then the flags."""

import difflib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import tyro

from accelvision_common.cli.original_flags import Argument, Rule, split_arguments, translate
from accelvision_common.config import TrainConfig, flag, sweep_trial
from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.settings import overlay
from accelvision_common.storage.config_file import continued_config, read_settings, standing_config
from accelvision_common.storage.layout import RunLayout

Settings = TypeVar("Settings")
Config = TypeVar("Config", bound=TrainConfig)

_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def parse_arguments(
    kind: type[Settings], argv: Sequence[str], table: Mapping[str, Rule], program: str, description: str
) -> Settings:
    arguments = translate(split_arguments(argv), table)
    return tyro.cli(kind, args=_tokens(kind, arguments, table), prog=program, description=description)


def parse_config(
    presets: Mapping[str, Config],
    argv: Sequence[str],
    table: Mapping[str, Rule],
    program: str,
    description: str,
    resume: bool = True,
) -> Config:
    """The settings of a training run.

    With `resume`, a run that exists stands in for its preset, so that only what is given again can differ.
    """
    template = presets["paper"]
    arguments = translate(split_arguments(argv), table)
    file = _last_value(arguments, "config")
    arguments = [argument for argument in arguments if argument.name != "config"]
    values = read_settings(Path(file).expanduser(), type(template)) if file else {}
    tokens = _tokens(type(template), arguments, ["config", *table])

    named = _last_value(arguments, "preset") or values.get("preset")
    has_data = _last_value(arguments, "data") or values.get("data")
    name = str(named or ("paper" if has_data else "demo"))
    require(name in presets, f"There is no preset named {name}. Choose from {', '.join(presets)}.")
    description += (
        f"\n\nSettings come from --preset ({', '.join(presets)}), then from --config FILE.yaml, then from flags. "
        f"The defaults below are those of {name}."
    )

    def resolve(base: Config) -> Config:
        base = overlay(base, values, file) if values else base
        if any(argument.name in ("steps", "epochs") for argument in arguments):
            base = replace(base, steps=None, epochs=None)
        given = tyro.cli(type(base), args=tokens, default=base, prog=program, description=description)
        return _in_trial_folder(given)

    config = resolve(replace(presets[name], preset=name))
    stored = standing_config(config) if resume else None
    if stored is not None and named in (None, stored.config.preset):
        is_fork = stored.path.parent == config.resume_from
        config = resolve(replace(stored.config, output=config.output if is_fork else config.run_folder))
        # Training takes these from the run, so only here can a flag that contradicts one be told from a default.
        implied = stored.implied() if continued_config(config) else {}
        if implied and overlay(config, implied, stored.path) != config:
            stored.require_unchanged(config)
    elif "batch_size" not in values and all(argument.name != "batch_size" for argument in arguments):
        config = _with_a_sample_per_process(config)
    config.validate()
    if file and resume:
        _require_out_of_the_way(Path(file).expanduser(), RunLayout(config.run_folder))
    return config


def _require_out_of_the_way(file: Path, run: RunLayout) -> None:
    require(
        run.is_run() or not (run.config.exists() and run.config.samefile(file)),
        f"{file} is the --config file, and the run would store its own settings over it. "
        "Rename it, or choose another --output.",
    )


def _in_trial_folder(config: Config) -> Config:
    """A sweep gives all its trials the same command line, and so the same run folder, which they cannot share."""
    trial = sweep_trial()
    if trial is None or config.run_folder.name == f"trial-{trial}":
        return config
    return replace(config, output=config.run_folder / f"trial-{trial}")


def _with_a_sample_per_process(config: Config) -> Config:
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    if config.batch_size is None or config.batch_size >= processes:
        return config
    say(f"Raising the preset's batch size from {config.batch_size} to {processes}, one per process.")
    return replace(config, batch_size=processes)


def _last_value(arguments: Sequence[Argument], name: str) -> str | None:
    given = [argument.values for argument in arguments if argument.name == name]
    require(all(len(values) == 1 for values in given), f"{flag(name)} needs one value. Quote a path with spaces.")
    return given[-1][0] if given else None


def _tokens(kind: type, arguments: Sequence[Argument], other_names: Collection[str]) -> list[str]:
    """The arguments as tyro wants them. A switch may come with a value, as W&B's sweeps give it."""
    types = dict(_field_types(kind))
    switches = {name for name, annotation in types.items() if annotation is bool}
    known = {"help", *types, *map(_negated, switches)}
    chosen: dict[str, list[str]] = {}
    for argument in arguments:
        name, values = argument.name, argument.values
        if name not in known and not _is_element(name, types):
            raise _unknown(name, [*known, *other_names])
        if name in switches and values:
            truth = _TRUTH.get(" ".join(values).lower())
            require(truth is not None, f"{flag(name)} is a switch: give it alone, or with true or false.")
            chosen[name] = [flag(name if truth else _negated(name))]
        else:
            setting = next((switch for switch in switches if _negated(switch) == name), name)
            chosen[setting] = [f"{flag(name)}={values[0]}"] if len(values) == 1 else [flag(name), *values]
    return [token for tokens in chosen.values() for token in tokens]


def _field_types(kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    annotations = get_type_hints(kind)
    for spec in fields(kind):
        if is_dataclass(annotations[spec.name]):
            yield from _field_types(annotations[spec.name], f"{prefix}{spec.name}.")
        else:
            yield prefix + spec.name, annotations[spec.name]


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
