"""Reads the public surface of the installed packages. `python -m tests.release.surface FILE` records it.

Record each release once, in a file of its own. What is recorded stands for users' programs, and is never rewritten.
"""

import contextlib
import inspect
import io
import sys
import tempfile
from dataclasses import MISSING, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints
from unittest.mock import patch

import numpy as np
import tyro
import yaml

from accelvision_common import api
from accelvision_common.inference.predictor import Predictor

TASKS = ("cyclegan", "refinenet", "east", "c3dpo", "face3d")
TRAINED = Path(__file__).parent.parent / "stored" / "trained-0.1.0"
REQUIRED = "<required>"

_UNKNOWN = "--zzzz"
_OF_PREDICTORS = ("__call__", "network", "direction", "class_names", "crops", "bones", "names")  # the rest is ours
_FREE_TO_IMPROVE = "best"
_EXAMPLES = {int: 2, float: 0.5, bool: True, str: "text", Path: "path", NoneType: None}


class _Parsed(BaseException):
    pass


def plain(value):
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return str(value) if isinstance(value, Path) else value


def settings(kind, defaults=None, prefix=""):
    """Each field of a nested dataclass, by its dotted name, as (annotation, value in `defaults` or by default)."""
    found, annotations = {}, get_type_hints(kind)
    for field in fields(kind):
        value = field.default if field.default_factory is MISSING else field.default_factory()
        value = value if defaults is None else getattr(defaults, field.name)
        if is_dataclass(value):
            found |= settings(type(value), value, f"{prefix}{field.name}.")
        else:
            found[prefix + field.name] = annotations[field.name], REQUIRED if value is MISSING else plain(value)
    return found


def values(config):
    return {name: value for name, (_, value) in settings(type(config), config).items()}


def arguments_of(task, command):
    """The dataclass that a command's flags are parsed into."""

    def capture(kind, **options):
        raise _Parsed(kind)

    try:
        with patch.object(tyro, "cli", capture):
            import_module(f"{task}.__main__").main([command, "--help"])
    except _Parsed as parsed:
        return parsed.args[0]
    raise AssertionError(f"{task} {command} parses no flags")


def takes(task, command, flag, given):
    """Whether the command line gets past this flag and its values, to an unknown flag that follows.

    With None for the values, it is enough that the flag is known.
    """
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.suppress(SystemExit):
        import_module(f"{task}.__main__").main([command, f"--{flag}", *(given or ()), _UNKNOWN])
    return _UNKNOWN in said.getvalue() or (given is None and "no flag" not in said.getvalue())


def parameters(function):
    """As name: [whether it can be given by position, default]."""
    return {
        name: [each.kind == each.POSITIONAL_OR_KEYWORD, _default(each)]
        for name, each in inspect.signature(function).parameters.items()
    }


def _default(parameter):
    if parameter.default is parameter.empty:
        return REQUIRED
    is_plain = isinstance(parameter.default, int | float | str | tuple | NoneType)
    return plain(parameter.default) if is_plain else "<object>"


def public_objects(task):
    """The package, its predictor, and what that returns."""
    package, folder = import_module(task), TRAINED / task
    predictor = package.load(folder / "run")
    found = {"package": package, "train": package.train, "predictor": predictor}
    if task == "east":
        found["detections"] = predictor(folder / "data/test/img_0.png")
    if task == "face3d":
        [face] = predictor(folder / "data/test/0.png", points=np.loadtxt(folder / "data/test/detections/0.txt"))
        found |= {"face": face, "camera": face.camera, "alignment": face.alignment}
    return found


def _examples(annotation):
    """Values that stand for all that an annotation allows."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return list(parts)
    if origin in (Union, UnionType):
        return [example for part in parts for example in _examples(part)]
    if origin is tuple:
        return [_examples(parts[0]) if parts[-1] is ... else [_examples(part)[0] for part in parts]]
    return [_EXAMPLES[annotation]]


def _fields(kind):
    return {name: [default, _examples(annotation)] for name, (annotation, default) in settings(kind).items()}


def _value_for(task, command, flag):
    """One that an original's flag takes."""
    guesses = ("1", "0", "-1", "0.5", "true", "", "resnet50", "resnet_9blocks", "basic", "instance", "cycle_gan", "50")
    guesses += ("h36m", "flist", "facerecon", "unaligned", "linear", "train", "None", "sgd", "shift_scale_rot_flip")
    guesses += ("to_root", "orthographic", "multistep", "0.485 0.456 0.406", "0.229 0.224 0.225", "r50", "AtoB")
    guesses += ("0.00392156862745098", "empty.yaml", "[1,2]", "80", "64", "112", "BFM_model_front.mat")
    return next((guess for guess in guesses if takes(task, command, flag, guess.split())), None)


def _members(holder):
    if inspect.ismodule(holder):
        names = getattr(holder, "__all__", ["train"])
    elif isinstance(holder, Predictor):
        names = [name for name in _OF_PREDICTORS if hasattr(holder, name)]
    else:
        internal = ("lift", "load", "of", "scene", "whole")  # these take or give objects that are not public
        names = [name for name in dir(holder) if name[0] != "_" or name in ("__call__", "__len__")]
        names = [name for name in names if name not in internal]
    members = {name: getattr(holder, name) for name in names}
    return {name: parameters(member) if inspect.isroutine(member) else None for name, member in members.items()}


def api_surface():
    """What an outside task must give: a class's abstract methods, and the parameters of a call."""
    members = {name: getattr(api, name) for name in api.__all__}
    return {
        name: {
            "abstract": sorted(getattr(member, "__abstractmethods__", ())),
            "parameters": parameters(member) if inspect.isfunction(member) or is_dataclass(member) else None,
        }
        for name, member in members.items()
    }


def _record(task):
    package, commands = import_module(task), import_module(f"{task}.definition").TASK.app.commands
    defaults = values(package.Config())
    kinds = {command: arguments_of(task, command) for command in (*commands, "report", "dashboard")}
    return {
        "config": _fields(package.Config),
        "presets": {
            name: {key: value for key, value in values(preset).items() if value != defaults[key]}
            for name, preset in package.PRESETS.items()
            if name != _FREE_TO_IMPROVE
        },
        "flags": {command: _fields(kind) for command, kind in kinds.items() if kind is not package.Config},
        "original_flags": {
            name: {flag: _value_for(task, name, flag) for flag in command.original_flags}
            for name, command in commands.items()
            if command.original_flags and name != "check"  # which has those of train
        },
        "python": {name: _members(holder) for name, holder in public_objects(task).items()},
    }


if __name__ == "__main__":

    class Dumper(yaml.SafeDumper):
        """One line for each setting."""

    Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("empty.yaml").write_text("{}\n")
        record = {task: _record(task) for task in TASKS} | {"api": api_surface()}
    header = "# A setting is [default, values that it takes], and a parameter [can be given by position, default].\n"
    text = yaml.dump(record, Dumper=Dumper, sort_keys=False, default_flow_style=None, width=120)
    Path(sys.argv[1]).write_text(header + text)
