"""config.yaml: a run's stored settings, and the settings files that users write."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import yaml

from accelvision_common.config.recipes import Choices
from accelvision_common.config.serialization import from_dict, to_dict, with_absolute_paths
from accelvision_common.config.settings import TrainConfig, as_tuple, changed_maths
from accelvision_common.errors import UserError, require
from accelvision_common.io.text import load_yaml
from accelvision_common.storage.formats import check_version, version_of
from accelvision_common.storage.layout import CONFIG, RunLayout
from accelvision_common.storage.migrations import migrate

Config = TypeVar("Config", bound=TrainConfig)


def to_yaml(config: TrainConfig) -> str:
    header = {"format": version_of("config"), "task": config.task}
    return yaml.safe_dump(header | to_dict(config), sort_keys=False, allow_unicode=True)


def read_settings(path: Path, kind: type[TrainConfig]) -> dict[str, Any]:
    """The settings in a file. One that names no `format` is a user's own, and leaves the rest to the preset."""
    values, version = _read(path, kind.task)
    return migrate(values, kind.task, "config", version)


def read_yaml(path: Path, task: str | None) -> dict[str, Any]:
    """The settings in a file as they were written. Without `task`, they may be those of any."""
    return _read(path, task)[0]


def _read(path: Path, task: str | None) -> tuple[dict[str, Any], int]:
    values = load_yaml(path)
    values = {} if values is None else values
    require(isinstance(values, dict), f"{path} must hold settings as `name: value` lines.")
    version = values.pop("format", version_of("config"))
    check_version("config", version, path)
    owner = values.pop("task", task)
    require(task in (owner, None), f"{path} holds settings of {owner}, not of {task}.")
    return values, version


@dataclass(frozen=True)
class StoredConfig(Generic[Config]):
    """The settings of a run or of a checkpoint. No preset has a part in them."""

    path: Path
    config: Config

    @classmethod
    def read(cls, path: Path, kind: type[Config]) -> "StoredConfig[Config]":
        return cls(path, from_dict(kind, read_settings(path, kind), path))

    def require_unchanged(self, given: Config) -> None:
        remedy = "Choose another --output, or pass --restart to move this run aside."
        if given.resume_from is not None and self.path.parent == given.resume_from:
            given = replace(given, resume_from=self.config.resume_from)
            remedy = "To train on from these weights with other settings, use --init."
        if changes := changed_maths(self.config, given):
            lines = [f"{self.path.parent} was trained with other settings:", *(f"  {change}" for change in changes)]
            raise UserError("\n".join([*lines, remedy]))


def continued_config(config: Config) -> StoredConfig[Config] | None:
    """The settings of the run that `config` resumes, or of the checkpoint that it branches from."""
    checkpoints = [] if config.restart else RunLayout(config.run_folder).checkpoint_paths()[::-1]
    folders = [config.run_folder, *checkpoints] if checkpoints else [config.resume_from]
    files = (folder / CONFIG for folder in folders if folder is not None)
    return next((StoredConfig.read(file, type(config)) for file in files if file.is_file()), None)


def standing_config(config: Config) -> StoredConfig[Config] | None:
    """The stored settings that stand in for the preset on a command line.

    Without data, also a run that begins again keeps its settings: the preset would be the demo.
    """
    run, stored = RunLayout(config.run_folder), continued_config(config)
    if stored is None and not config.has_data and data_of(run, type(config)):
        return StoredConfig.read(run.config, type(config))
    return stored


def data_of(run: RunLayout, kind: type[TrainConfig]) -> str | None:
    """The name of a run's data. None for a demo, and for a folder that is no run."""
    values = read_yaml(run.config, task=None) if run.is_run() and run.config.is_file() else {}
    return ", ".join(name for key in ("data", *kind.part_flags[:1]) for name in as_tuple(values.get(key))) or None


def resolve_settings(given: Config, preset: Config) -> tuple[Config, Choices[Config]]:
    """The settings of this invocation of a run, and those that are left for a recipe or --minutes to choose.

    A run that continues is based on its stored settings, and a new one on its preset. A given setting is refused if
    it changes the maths of a run that continues, or if the run's method does not use it.
    """
    given = with_absolute_paths(given)
    choices, stored = Choices(given, preset), continued_config(given)
    config = choices.continuing(stored.config) if stored else given
    if stored:
        stored.require_unchanged(config)
    config.validate()
    config.require_own_method(stored.config if stored else preset)
    return config, choices
