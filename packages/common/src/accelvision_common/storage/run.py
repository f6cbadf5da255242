"""The rules for starting, resuming and restarting in a run folder."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from accelvision_common.config.settings import TrainConfig, source_paths
from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.io.atomic import PARTIAL, remove, replacing, to_json, unused_name, write_text
from accelvision_common.storage.checkpoint import Checkpoint, Checkpoints, read_checkpoint
from accelvision_common.storage.config_file import data_of
from accelvision_common.storage.formats import check_version, version_of
from accelvision_common.storage.layout import RunLayout, are_results
from accelvision_common.storage.model_file import read_model
from accelvision_common.storage.outputs import Outputs
from accelvision_common.storage.protected import is_annotation

_LEFTOVER = re.compile(re.escape(PARTIAL) + r"(\d+|step)-\d+(\..*)?")


class RunFolder(RunLayout):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.checkpoints = Checkpoints(self.checkpoint_folder)
        self._outputs = Outputs(path)

    def open(self, config: TrainConfig) -> Checkpoint | None:
        """Check that no data is at risk, and return the checkpoint that `config` continues from, if any."""
        for folder in (self.path, self.checkpoint_folder, self.finished, self.samples, self.profile):
            for leftover in [path for path in folder.glob(f"{PARTIAL}*") if _LEFTOVER.fullmatch(path.name)]:
                remove(leftover)
        self._require_data_not_overwritten(config)
        if not config.has_data and (data := data_of(self, type(config))):
            raise UserError(
                f"{self.path} is a run on {data}, and without --data the demo would be trained in it. "
                "Give --data, or choose another --output."
            )
        if self.resumes(config):
            return self.checkpoints.newest(config.task)
        if self.model.exists() and not self.is_run():
            require(
                config.restart or config.overwrite,
                f"{self.model} would be overwritten. Choose another --output, or pass --restart to move it aside.",
            )
        return _fork_point(config)

    def _require_data_not_overwritten(self, config: TrainConfig) -> None:
        """YOLO's settings are often called config.yaml. If that were moved aside, a resume would not find it."""
        sources = set(source_paths(config))
        for path in self.foreign_entries():
            require(
                path not in sources and not (sources.intersection(path.parents) and is_annotation(path)),
                f"{path} is a part of the data, and the run needs a file of that name. Choose another --output.",
            )

    def resumes(self, config: TrainConfig) -> bool:
        return not config.restart and bool(self.checkpoint_paths())

    def clear(self, config: TrainConfig, step: int) -> None:
        """Move aside or delete the files that training from `step` would overwrite."""
        # What --init or --resume-from names may be among the earlier run's files, and an input is never deleted.
        sources = (source for source in (config.init, config.resume_from) if source is not None)
        deletes = config.overwrite and not any(source.is_relative_to(self.path) for source in sources)
        is_new = not self.resumes(config)
        foreign = self.foreign_entries()
        # An attempt that ended before its first checkpoint and model left nothing to keep.
        if is_new and (config.restart or self.model.exists()):
            self._remove_earlier_run(self.own_entries() or list(filter(os.path.lexists, [self.model])), deletes)
        for path in filter(os.path.lexists, foreign):
            if deletes and not path.is_dir():
                path.unlink()
            else:
                self.move_aside(path)
        if is_new and config.resume_from is not None:
            self._inherit(RunLayout(config.resume_from.parent.parent), config.task, step)

    def move_aside(self, path: Path) -> None:
        self._outputs.move_aside(path)

    def _remove_earlier_run(self, entries: list[Path], deletes: bool) -> None:
        if deletes:
            for entry in entries:
                if entry != self.wandb:  # it may hold offline runs that were never synced
                    remove(entry)
            remove(self.wandb / "id")
        elif entries:
            aside = unused_name(self.path.with_name(f"{self.path.name}.old"))
            for entry in entries:
                target = aside / entry.relative_to(self.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(entry, target)
            say(f"Moved the earlier run to {aside}")

    def _inherit(self, parent: RunLayout, task: str, step: int) -> None:
        """Copy the parent's curves, and its best model if that dates from before the fork."""
        inherited = [(parent.metrics, self.metrics)] if parent.metrics.is_file() else []
        if parent.model.is_file() and (read_model(parent.model, task).step or 0) <= step:
            inherited.append((parent.model, self.model))
        for source, target in inherited:
            with replacing(target) as scratch:
                shutil.copyfile(source, scratch)

    def keep_finished(self, step: int) -> None:
        """Copy the model and the results of the run as it ended at `step`, before it is lengthened."""
        kept = self.finished / self.checkpoints.path(step).name
        if kept.exists() or not self.model.exists():  # if so, the model may already be that of a later step
            return
        with replacing(kept) as scratch:
            scratch.mkdir()
            for source in filter(Path.exists, (self.model, self.results)):
                shutil.copyfile(source, scratch / source.name)
        say(f"Lengthening a finished run. Its model is kept in {kept}")

    def read_results(self) -> dict[str, Any]:
        """Empty if the file is missing or not ours. Training then rebuilds it from the last checkpoint."""
        try:
            results = json.loads(self.results.read_bytes())
        except (OSError, ValueError):
            return {}
        if not are_results(results):
            return {}
        check_version("results", results.pop("format"), self.results)
        return dict(results)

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
    return read_checkpoint(source, config.task)
