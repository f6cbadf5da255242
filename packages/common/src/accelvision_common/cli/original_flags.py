"""The originals' own flags, rewritten into ours by one table for each task."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from accelvision_common.console import say
from accelvision_common.errors import UserError, require

Given = Mapping[str, Sequence[str]]
"""The flags on a command line, the original's and ours, spelt with underscores, each with its values."""

Rule = Callable[[str, Given], Sequence[str]]
"""Takes one flag's name, and all that were given for when they combine, and returns arguments of ours."""


def renamed(target: str, convert: Callable[[str], object] = str) -> Rule:
    """The same value or values, under our flag `target`."""

    def rule(name: str, given: Given) -> list[str]:
        require(given[name], f"--{name} needs a value.")
        try:
            return [target, *(str(convert(value)) for value in given[name])]
        except (ValueError, KeyError):
            raise UserError(f"--{name} does not take the value {' '.join(given[name])}.") from None

    return rule


def switch(*arguments: str) -> Rule:
    """A flag without a value, which stands for these arguments of ours."""
    return lambda name, given: arguments


def retired(replacement: str) -> Rule:
    """A flag that has no meaning here. It is skipped, with a line that names what replaces it."""

    def rule(name: str, given: Given) -> list[str]:
        say(f"--{name} has no effect: {replacement}.")
        return []

    return rule


def value_of(name: str, given: Given, default: str | None = None) -> str:
    """For rules of a task's own: the one value of a flag."""
    values = given.get(name, [] if default is None else [default])
    require(len(values) == 1, f"--{name} needs one value.")
    return values[0]


LAUNCHER = retired("`accelerate launch` chooses the devices and starts the processes; see accelerate_configs/")
SAMPLES = retired("samples are drawn at each validation, into report.html and W&B; see --eval-every")


def gpu_ids(name: str, given: Given) -> Sequence[str]:
    """A list of devices, in which -1 is the CPU."""
    return ["--device", "cpu"] if value_of(name, given) == "-1" else LAUNCHER(name, given)


def count_or_all(value: str) -> int | None:
    return None if math.isinf(float(value)) else int(value)


def experiment_folder(given: Given, default_name: str) -> Path:
    """Where --checkpoints_dir, --name and --suffix lead. The suffix may quote other flags, as in {load_size}."""
    name = value_of("name", given, default=default_name)
    if "suffix" in given:
        quotable = {key: " ".join(values) for key, values in given.items()}
        try:
            name = f"{name}_{value_of('suffix', given).format_map(quotable)}"
        except (KeyError, IndexError, ValueError, AttributeError) as error:
            raise UserError(f"--suffix quotes {error}, which is not among the original's flags given here.") from None
    return Path(value_of("checkpoints_dir", given, default="checkpoints"), name)


@dataclass(frozen=True)
class Argument:
    """A flag, spelt with underscores and without its dashes, and the values that follow it."""

    name: str
    values: tuple[str, ...] = ()


def split_arguments(argv: Sequence[str]) -> list[Argument]:
    arguments: list[Argument] = []
    for token in argv:
        if token == "-h":
            arguments.append(Argument("help"))
        elif token.startswith("--"):
            name, equals, value = token[2:].partition("=")
            arguments.append(Argument(name.replace("-", "_"), (value,) if equals else ()))
        else:
            require(arguments, f"{token} follows no flag. Settings are given as --name value; see --help.")
            arguments[-1] = Argument(arguments[-1].name, (*arguments[-1].values, token))
    return arguments


def translate(arguments: Sequence[Argument], table: Mapping[str, Rule]) -> list[Argument]:
    """Replace the flags that `table` knows. Ours come last, so they win where both set one thing."""
    given = {argument.name: argument.values for argument in arguments}
    translated = split_arguments([token for name in given if name in table for token in table[name](name, given)])
    return [*translated, *(argument for argument in arguments if argument.name not in table)]
