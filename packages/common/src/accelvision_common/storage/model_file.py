"""The model file: weights, with everything that prediction needs in the safetensors metadata."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from accelvision_common.errors import UserError, require
from accelvision_common.io.atomic import replacing, to_json
from accelvision_common.io.hub import download, is_on_hub
from accelvision_common.storage.formats import check_version, version_of
from accelvision_common.storage.layout import CHECKPOINT_MODEL, RUN_MODEL
from accelvision_common.storage.migrations import migrate
from accelvision_common.storage.provenance import Provenance
from accelvision_common.storage.tensors import read_tensors, write_tensors

_HEADER, _PROVENANCE = "accelvision", "trained_on"


@dataclass(frozen=True)
class ModelFile:
    task: str
    settings: dict[str, Any]
    weights: dict[str, Tensor]
    step: int | None = None
    """The training step of these weights; None for converted ones."""
    scores: dict[str, float] = field(default_factory=dict)
    """Their validation scores, if they were validated."""
    provenance: Provenance | None = None
    """What they were trained on; None for converted weights and those of format 1 or 2."""


def write_model(path: Path, model: ModelFile) -> None:
    header = {
        "format": version_of("model"),
        "task": model.task,
        "step": model.step,
        "scores": model.scores,
        "settings": model.settings,
    }
    metadata = {_HEADER: to_json(header)} | ({_PROVENANCE: model.provenance.text} if model.provenance else {})
    with replacing(path) as scratch:
        write_tensors(scratch, model.weights, metadata)


def is_ours(path: Path) -> bool:
    """Whether `path` names a model of ours, as opposed to an original's checkpoint."""
    is_folder = any((path / name).is_file() for name in (RUN_MODEL, CHECKPOINT_MODEL))
    return is_folder or path.suffix == ".safetensors" or is_on_hub(path)


def read_model(source: str | Path, task: str) -> ModelFile:
    """Read a run folder's model, a checkpoint's, a model file, or hf:OWNER/NAME."""
    path = _locate(download(str(source), "model", RUN_MODEL) if is_on_hub(source) else Path(source).expanduser(), task)
    weights, metadata = read_tensors(path)
    try:
        header = json.loads(metadata[_HEADER])
        provenance = Provenance.parse(metadata[_PROVENANCE]) if _PROVENANCE in metadata else None
    except (KeyError, ValueError):
        raise UserError(f"{path} holds tensors, but is not an accelvision model file.") from None
    check_version("model", header.get("format"), path)
    require(header["task"] == task, f"{path} is a model of {header['task']}, not of {task}.")
    settings = migrate(header["settings"], task, "model", header["format"])
    return ModelFile(task, settings, weights, header["step"], header["scores"], provenance)


def _locate(path: Path, task: str) -> Path:
    require(path.exists(), f"The model {path} does not exist. Give a run folder or a .safetensors file.")
    require(
        is_ours(path),
        f"{path} is not a run folder with a model, a checkpoint or a .safetensors file. "
        f"An original's checkpoint becomes one with `{task} convert --input FILE --output model.safetensors`.",
    )
    if path.is_file():
        return path
    return path / (RUN_MODEL if (path / RUN_MODEL).is_file() else CHECKPOINT_MODEL)
