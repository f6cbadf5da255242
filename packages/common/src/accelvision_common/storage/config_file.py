"""config.yaml: a run's stored settings, and the settings files that users write."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import yaml

from accelvision_common.config import TrainConfig, changed_maths
from accelvision_common.data.text import load_yaml
from accelvision_common.errors import UserError, require
from accelvision_common.migrations import migrate, newer_than
from accelvision_common.settings import from_dict, to_dict
from accelvision_common.storage.formats import check_version, version_of
from accelvision_common.storage.layout import CONFIG, RunLayout

Config = TypeVar("Config", bound=TrainConfig)

_STARTED_IN = "started_in_format"


def to_yaml(config: TrainConfig, started_in: int) -> str:
    """`started_in` is the format in which the run was first stored."""
    header = {"format": version_of("config"), "task": config.task}
    if started_in != version_of("config"):
        header[_STARTED_IN] = started_in
    return yaml.safe_dump(header | to_dict(config), sort_keys=False, allow_unicode=True)


def read_settings(path: Path, kind: type[TrainConfig]) -> dict[str, Any]:
    """The settings in a file. One that names no `format` is a user's own, and leaves the rest to the preset."""
    values, version, _ = _read(path, kind.task)
    return migrate(kind, values, version)


def read_yaml(path: Path, task: str | None) -> dict[str, Any]:
    """The settings in a file as they were written. Without `task`, they may be those of any."""
    return _read(path, task)[0]


def _read(path: Path, task: str | None) -> tuple[dict[str, Any], int, int]:
    values = load_yaml(path)
    values = {} if values is None else values
    require(isinstance(values, dict), f"{path} must hold settings as `name: value` lines.")
    version = values.pop("format", version_of("config"))
    started_in = values.pop(_STARTED_IN, version)
    for found in (version, started_in):
        check_version("config", found, path)
    owner = values.pop("task", task)
    require(task in (owner, None), f"{path} holds settings of {owner}, not of {task}.")
    return values, version, started_in


@dataclass(frozen=True)
class StoredConfig(Generic[Config]):
    """The settings of a run or of a checkpoint. No preset has a part in them."""

    path: Path
    config: Config
    started_in: int

    @classmethod
    def read(cls, path: Path, kind: type[Config]) -> "StoredConfig[Config]":
        values, version, started_in = _read(path, kind.task)
        return cls(path, from_dict(kind, migrate(kind, values, version), path), started_in)

    def implied(self) -> dict[str, Any]:
        """The settings that did not exist when the run started, as `overlay` takes them.

        A script that started the run cannot name them, and so must resume it without.
        """
        return newer_than(self.config, self.started_in)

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
    if stored is None and config.data is None and data_of(run):
        return StoredConfig.read(run.config, type(config))
    return stored


def data_of(run: RunLayout) -> str | None:
    """None for a demo, and for a folder that is no run."""
    return read_yaml(run.config, task=None).get("data") if run.is_run() and run.config.is_file() else None
