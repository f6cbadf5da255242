"""Checkpoint folders: atomic, checksummed and free of pickles.

Accelerate's `save_state` is none of these, and deletes old checkpoints before it writes the new one.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from accelvision_common.console import say
from accelvision_common.errors import UserError
from accelvision_common.io.atomic import PARTIAL, remove, replacing, sha256, to_json, unused_name
from accelvision_common.storage.formats import check_version, version_of
from accelvision_common.storage.layout import CHECKPOINT_MODEL, CONFIG
from accelvision_common.storage.model_file import ModelFile, read_model, write_model
from accelvision_common.storage.tensors import read_tensors, write_tensors

_TENSORS, _STATE, _CHECKSUMS = "state.safetensors", "state.json", "checksums.json"
_CONTENTS = (_STATE, CONFIG, CHECKPOINT_MODEL, _TENSORS)


class DamagedCheckpoint(UserError):
    pass


@dataclass(frozen=True)
class Checkpoint:
    model: ModelFile
    """The model, with the averaged weights if there is an average."""
    tensors: dict[str, Tensor]
    state: dict[str, Any]
    path: Path | None = None
    """The folder that it was read from."""


def write_checkpoint(path: Path, checkpoint: Checkpoint, config_yaml: str) -> None:
    with replacing(path) as scratch:
        scratch.mkdir()
        write_model(scratch / CHECKPOINT_MODEL, checkpoint.model)
        write_tensors(scratch / _TENSORS, checkpoint.tensors)
        state = {"format": version_of("checkpoint"), **checkpoint.state}
        (scratch / _STATE).write_text(to_json(state, indent=2), encoding="utf-8")
        (scratch / CONFIG).write_text(config_yaml, encoding="utf-8")
        checksums = {name: sha256(scratch / name) for name in _CONTENTS}
        (scratch / _CHECKSUMS).write_text(to_json(checksums, indent=2), encoding="utf-8")


def read_checkpoint(path: Path, task: str) -> Checkpoint:
    _verify(path, _STATE)
    state = json.loads((path / _STATE).read_text(encoding="utf-8"))
    # This comes first, because a newer format may have renamed the other files, which would look like damage.
    check_version("checkpoint", state.pop("format", None), path)
    for name in _CONTENTS[1:]:
        _verify(path, name)
    return Checkpoint(read_model(path, task), read_tensors(path / _TENSORS)[0], state, path)


def _verify(path: Path, name: str) -> None:
    try:
        expected = json.loads((path / _CHECKSUMS).read_bytes())[name]
        cause = None if sha256(path / name) == expected else f"{name} does not match its checksum"
    except FileNotFoundError as error:
        cause = f"{Path(error.filename).name} is missing"
    except (ValueError, KeyError, TypeError):
        cause = f"{_CHECKSUMS} cannot be read"
    if cause:
        raise DamagedCheckpoint(f"The checkpoint {path} is damaged: {cause}.")


class Checkpoints:
    """The checkpoints of one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:07d}"

    def steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d{7,})", path.name) for path in self.folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def newest(self, task: str) -> Checkpoint | None:
        """The newest intact checkpoint. Damaged newer ones are reported and moved aside."""
        damaged: list[int] = []
        for step in reversed(self.steps()):
            try:
                checkpoint = read_checkpoint(self.path(step), task)
            except DamagedCheckpoint as error:
                say(str(error))
                damaged.append(step)
                continue
            for path in map(self.path, damaged):
                path.rename(unused_name(path.with_name(f"damaged-{path.name}")))
            return checkpoint
        if damaged:
            raise UserError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a backup, or pass --restart."
            )
        return None

    def prune(self, keep: int, keep_every: int | None) -> None:
        for step in self.steps()[:-keep]:
            if not (keep_every and step % keep_every == 0):
                # Renamed first, so that a kill cannot leave half a checkpoint under a real name.
                remove(self.path(step).rename(self.folder / f"{PARTIAL}step-{step}"))
