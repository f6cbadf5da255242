"""A task's console script: picks the command, runs it, and turns failures into one message and a status."""

import atexit
import gc
import json
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from accelvision_common.cli.original_flags import Rule
from accelvision_common.cli.parsing import parse_arguments, parse_config
from accelvision_common.config.arguments import DashboardArgs, ReportArgs
from accelvision_common.config.settings import TrainConfig
from accelvision_common.console import is_main_process, say, score_table, table
from accelvision_common.devices.allocator import allow_tuning
from accelvision_common.errors import Interrupted, RunError, UserError, require
from accelvision_common.lazy import collector_paused, resolve
from accelvision_common.tracking.panels import Panels

_MAIN_PROCESS_GRACE = 20  # seconds

_COMMANDS = {
    "train": "Train a model, or resume its run.",
    "check": "List every problem of the data. --output DIR gets an image of samples, and FILE.parquet the data.",
    "evaluate": "Score a model: a table on stderr, and one JSON object on stdout.",
    "predict": "Run a model on a file or a folder.",
    "convert": "Turn an original's checkpoint into a model file, or back.",
    "export": "Write a model as ONNX.",
    "report": "Compare runs in one HTML file: report RUN [RUN ...]",
    "dashboard": "Save this task's workspace to a W&B project.",
}


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any] | str
    """One that brings torch is named as MODULE:NAME, and imported only once the arguments are understood."""
    arguments: type | None = None
    """The dataclass that the function takes; None for the task's training settings."""
    original_flags: Mapping[str, Rule] = field(default_factory=dict)
    description: str = ""
    """For a command that only this task has."""


# These need nothing of a task but its `App`, which they take before their arguments.
_SHARED = {
    "report": Command("accelvision_common.commands.report:report", ReportArgs),
    "dashboard": Command("accelvision_common.commands.report:dashboard", DashboardArgs),
}


@dataclass(frozen=True)
class App:
    name: str
    description: str
    presets: Mapping[str, TrainConfig]
    commands: Mapping[str, Command]
    panels: Panels | None = None
    """Without them there is no `dashboard` command."""

    def main(self, argv: Sequence[str] | None = None) -> None:
        """Run a command line, by default this process's. Exits with 2 for a user's mistake, 1 for a failure."""
        allow_tuning()
        try:
            self._dispatch(sys.argv[1:] if argv is None else argv)
        except UserError as error:
            if not is_main_process():
                # Usually every process meets it. The main one then says it, and the launcher ends this one.
                time.sleep(_MAIN_PROCESS_GRACE)
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        except (RunError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)  # perhaps met by this process alone
            sys.exit(1)
        except KeyboardInterrupt as stop:
            sys.exit(128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT))
        if "accelvision_common.devices.runtime" in sys.modules:
            from accelvision_common.devices.runtime import leave_job

            leave_job()

    def _dispatch(self, argv: Sequence[str]) -> None:
        shared = {name: command for name, command in _SHARED.items() if name != "dashboard" or self.panels}
        commands = {**self.commands, **shared}
        descriptions = {name: command.description or _COMMANDS[name] for name, command in commands.items()}
        if not argv or argv[0] in ("-h", "--help"):
            listing = table(descriptions)
            print(f"usage: {self.name} COMMAND [--help]\n\n{self.description}\n\n{listing}")
            return
        name, *rest = argv
        require(name in commands, f"There is no command {name}. Choose from {', '.join(commands)}.")
        command, program = commands[name], f"{self.name} {name}"
        if name == "report" and rest and not rest[0].startswith("-"):
            rest.insert(0, "--runs")
        arguments: object
        if command.arguments is None:
            resume = name == "train"
            arguments = parse_config(self.presets, rest, command.original_flags, program, descriptions[name], resume)
        else:
            arguments = parse_arguments(command.arguments, rest, command.original_flags, program, descriptions[name])
        if "torch" not in sys.modules:
            with collector_paused():
                _import_torch()
                gc.freeze()  # or each later import searches torch's objects for garbage again
        function = resolve(command.function) if isinstance(command.function, str) else command.function
        atexit.register(gc.freeze)  # or Python takes over a second to free torch's objects one by one
        result = function(self, arguments) if name in shared else function(arguments)
        if name == "evaluate" and is_main_process():
            say(score_table(result))
            print(json.dumps(result))


def _import_torch() -> None:
    """torch loads torch-npu whenever that is installed, and fails with it."""
    try:
        import torch  # noqa: F401
    except RuntimeError as error:
        if "torch_npu" not in str(error):
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"torch-npu is installed but cannot start ({cause}), and torch with it. On an Ascend machine, source "
            "CANN's set_env.sh first. Elsewhere, run `pip uninstall torch-npu`."
        ) from None
