"""The run folder: its layout, its lock, and the rules for starting in one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from accelvision_common.atomic import PARTIAL, remove, replacing, to_json, write_text
from accelvision_common.config import TrainConfig
from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.storage.checkpoint import Checkpoint, Checkpoints, read_checkpoint, unused_name
from accelvision_common.storage.config_file import StoredConfig, continued_config, to_yaml
from accelvision_common.storage.formats import check_version, version_of
from accelvision_common.storage.model_file import RUN_MODEL, read_model

_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.model = path / RUN_MODEL
        self.checkpoints = Checkpoints(path / "checkpoints")
        self.metrics = path / "metrics.jsonl"
        self.results = path / "results.json"
        self.samples = path / "samples"
        self.report = path / "report.html"
        self.card = path / "README.md"
        self.profile = path / "profile"
        self.demo_data = path / "demo-data"
        self._started_in = version_of("config")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out. The system frees the lock when this process dies, so it never goes stale."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            is_new = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Wait for it, or choose another --output."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Choose another --output.") from None
        try:
            yield
        finally:
            lock.release()
            if is_new and {entry.name for entry in self.path.iterdir()} <= {_LOCK}:  # it never began
                shutil.rmtree(self.path, ignore_errors=True)

    def implied_settings(self, config: TrainConfig) -> dict[str, Any]:
        """What the run that `config` continues has for the settings that were added after it started."""
        stored = continued_config(config)
        return stored.implied() if stored else {}

    def config_text(self, config: TrainConfig) -> str:
        return to_yaml(config, self._started_in)

    def open(self, config: TrainConfig) -> Checkpoint | None:
        """The checkpoint that training under `config` continues from, if there is one."""
        for folder in (self.path, self.checkpoints.folder, self.samples, self.profile):
            for leftover in list(folder.glob(f"{PARTIAL}*")):
                remove(leftover)
        if stored := continued_config(config):
            self._started_in = stored.started_in
        if config.restart:
            return _fork_point(config)
        if not self.checkpoints.steps():
            # An attempt that ended before its first checkpoint left nothing to protect, but a model is work.
            require(
                self.config.exists() or not self.model.exists(),
                f"{self.model} would be overwritten. Choose another --output, or pass --restart to move it aside.",
            )
            return _fork_point(config)
        if stored:
            stored.require_unchanged(config)
        return self.checkpoints.newest(config.task)

    def begin(self, config: TrainConfig, step: int) -> None:
        """Make the folder ready for a run that has no checkpoint of its own yet, and starts at `step`."""
        if config.restart or self.model.exists():
            self._move_aside()
        if config.resume_from is not None:
            self._inherit(RunFolder(config.resume_from.parent.parent), config.task, step)

    def _move_aside(self) -> None:
        # Only what a run writes is moved: the folder may also hold the user's data.
        names = ("wandb", self.checkpoints.folder, self.model, self.metrics, self.results, self.samples)
        entries = [self.path / name for name in (*names, self.report, self.profile, self.config)]
        if entries := [entry for entry in entries if entry.exists()]:
            aside = unused_name(self.path.with_name(f"{self.path.name}.old"))
            aside.mkdir()
            for entry in entries:
                shutil.move(entry, aside)
            say(f"Moved the earlier run to {aside}")

    def _inherit(self, parent: "RunFolder", task: str, step: int) -> None:
        """Copy the parent's curves, and its best model if that dates from before the fork."""
        inherited = [(parent.metrics, self.metrics)] if parent.metrics.is_file() else []
        if parent.model.is_file() and (read_model(parent.model, task).step or 0) <= step:
            inherited.append((parent.model, self.model))
        for source, target in inherited:
            with replacing(target) as scratch:
                shutil.copyfile(source, scratch)

    def read_results(self) -> dict[str, Any]:
        try:
            results: dict[str, Any] = json.loads(self.results.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):  # they are made again from the last checkpoint
            return {}
        check_version("results", results.pop("format", None), self.results)
        return results

    def write_results(self, results: dict[str, Any]) -> None:
        write_text(self.results, to_json({"format": version_of("results"), **results}, indent=2) + "\n")


def _fork_point(config: TrainConfig) -> Checkpoint | None:
    source = config.resume_from
    if source is None:
        return None
    require(
        (source / "state.json").is_file(),
        f"--resume-from takes a checkpoint folder, such as RUN/checkpoints/step-0001000; {source} is not one.",
    )
    require(config.run_folder not in source.parents, "--resume-from continues into a new run: give a new --output.")
    checkpoint = read_checkpoint(source, config.task)
    StoredConfig.read(source / "config.yaml", type(config)).require_unchanged(config)
    return checkpoint
