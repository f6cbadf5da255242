"""A task as a definition, from which its commands and its Python functions are made. It imports no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from accelvision_common.cli.app import App, Command
from accelvision_common.cli.original_flags import Rule
from accelvision_common.config.arguments import ConvertArgs, EvaluateArgs, ExportArgs, PredictArgs
from accelvision_common.config.paths import typed_paths
from accelvision_common.config.recipes import BEST
from accelvision_common.config.settings import DeviceLike, TrainConfig
from accelvision_common.lazy import collector_paused, resolve
from accelvision_common.tracking.panels import Panels

_ARGUMENTS = {"evaluate": EvaluateArgs, "predict": PredictArgs, "convert": ConvertArgs, "export": ExportArgs}
_WORKFLOWS = "accelvision_common.commands.predict.command"


@dataclass(frozen=True, kw_only=True)
class TaskDefinition:
    """Classes are named as MODULE:NAME and imported when a command needs them, so that `--help` is quick."""

    name: str
    description: str
    presets: Mapping[str, TrainConfig]
    """`demo` is the default without --data, and `best` with it, or else `paper`."""
    dataset: str
    """The task's `Dataset`."""
    task: str
    """Its `Task`, which is built from the settings and the data."""
    predictor: str
    """Its `Predictor`."""
    recipe: str | None = None
    """The function that derives the settings of the preset `best` from the data and the budget."""
    panels: Panels | None = None
    """What the W&B workspace shows. Without them there is no `dashboard` command."""
    arguments: Mapping[str, type] = field(default_factory=dict)
    """By command, the dataclasses that extend the shared arguments."""
    legacy_flags: Mapping[str, Mapping[str, Rule]] = field(default_factory=dict)
    """By command, the original's flags. `check` takes those of `train`."""
    extra_commands: Mapping[str, Command] = field(default_factory=dict)

    def main(self, argv: Sequence[str] | None = None) -> None:
        """Run a command line, by default this process's."""
        self.app.main(argv)

    def train(self, config: TrainConfig) -> dict[str, Any]:
        """Train, or resume, the run that `config` names. Returns what its results.json holds."""
        with collector_paused():
            from accelvision_common.data.loading import read_data, write_demo
            from accelvision_common.training import session

        dataset = resolve(self.dataset)
        return session.train(
            config,
            partial(read_data, dataset),
            resolve(self.task),
            partial(write_demo, dataset, config),
            preset=self.presets.get(config.preset),
            recipe=resolve(self.recipe) if self.recipe and config.preset == BEST else None,
        )

    def evaluate(
        self, model: str | Path, data: str | Path | Sequence[str | Path] | None = None, **options: Any
    ) -> dict[str, Any]:
        """The scores that the `evaluate` command prints. `options` are its other flags, such as `device="cuda:1"`."""
        options = {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}
        options["device"] = str(options.get("device", "auto"))
        args = self._arguments["evaluate"](model=str(model), data=data, **options)
        torch = resolve("torch")
        threads = torch.get_num_threads()
        try:
            return self._evaluate(replace(args, **typed_paths(args)))
        finally:
            torch.set_num_threads(threads)  # the caller's own choice

    def load(self, model: str | Path, device: DeviceLike = "cpu", **options: Any) -> Any:
        """The task's predictor, from a run folder, a checkpoint, a .safetensors file, or an original's checkpoint."""
        return resolve(self.predictor).load(model, device, **options)

    @cached_property
    def app(self) -> App:
        functions: dict[str, Callable[[Any], Any]] = {
            "train": self.train,
            "check": self._check,
            "evaluate": self._evaluate,
            **{name: partial(self._use_model, name) for name in ("predict", "convert", "export")},
        }
        flags = {"check": self.legacy_flags.get("train", {}), **self.legacy_flags}
        commands = {
            name: Command(function, self._arguments.get(name), flags.get(name, {}))
            for name, function in functions.items()
        }
        return App(self.name, self.description, self.presets, {**commands, **self.extra_commands}, self.panels)

    @property
    def _arguments(self) -> dict[str, type]:
        return {**_ARGUMENTS, **self.arguments}

    def _check(self, config: TrainConfig) -> None:
        resolve("accelvision_common.commands.check:check_data")(resolve(self.dataset), config)

    def _evaluate(self, args: EvaluateArgs) -> dict[str, Any]:
        workflow = resolve("accelvision_common.commands.evaluate:evaluate")
        scores: dict[str, Any] = workflow(resolve(self.predictor), resolve(self.dataset), args)
        return scores

    def _use_model(self, command: str, args: Any) -> None:
        resolve(f"{_WORKFLOWS}:{command}")(resolve(self.predictor), args)
