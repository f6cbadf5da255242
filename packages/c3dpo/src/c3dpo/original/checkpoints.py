"""The original's experiment folders, each a state dict with an expconfig.yaml, to and from our model."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from accelvision_common.config import from_dict
from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.storage import Outputs, is_ours, plain_state_dict, prefixed, read_pickle, write_pickle
from c3dpo.model import StoredModel
from c3dpo.original.settings import RENAMED, WORDS, nested, read_settings
from c3dpo.skeletons.known import SKELETONS
from c3dpo.spec import ModelSpec

SETTINGS_FILE = "expconfig.yaml"
_H36M_BONES = SKELETONS["h36m"].bones
_CHECKPOINTS = "model_epoch_" + "[0-9]" * 8 + ".pth"
_STORED = {
    name: (ours, default)
    for name, (ours, default) in RENAMED.items()
    if ours.startswith(("network.", "canonical.", "normalize.", "camera."))
}
_WORDS = {**WORDS, "MODEL.projection_type": {"orthographic": "orthographic", "perspective": "original_perspective"}}
_MODULES = {
    "lifter.factorizer.trunk": "phi",
    "lifter.factorizer.coefficients": "alpha_layer",
    "lifter.factorizer.rotation": "rot_layer",
    "lifter.factorizer.translation": "translation_layer",
    "lifter.factorizer.scale": "scale_layer.0",
    "lifter.basis": "shape_layer",
    "canonicalizer.trunk": "psi",
    "canonicalizer.coefficients": "alpha_layer_psi",
}
_LAYERS = {"stem": 1, "reduce": 1, "mix": 2, "expand": 3}


def read_any(path: Path, settings_file: Path | None = None) -> StoredModel:
    """A model of ours, an original's checkpoint, or the last checkpoint of an original's folder."""
    if is_ours(path):
        return StoredModel.read(path)
    if path.is_dir():
        found = sorted(path.glob(_CHECKPOINTS))
        require(found, f"{path} holds neither a model of ours nor an original's model_epoch_*.pth.")
        path = found[-1]
    state = plain_state_dict(read_pickle(path), path)
    settings = _sizes(state, path)
    source = settings_file or path.with_name(SETTINGS_FILE)
    if settings_file or source.is_file():
        settings |= read_settings(source)
    else:
        say(
            f"There is no {source}, so the original's defaults are assumed. If this model was trained with "
            "another camera or normalisation, as pascal3d and up3d are, `c3dpo convert --settings` takes its YAML file."
        )
    spec = _to_spec(settings, source)
    return StoredModel(spec, _renamed(state, spec, path, source), path)


def write_original(model: StoredModel, path: Path, overwrite: bool = False, inputs: Sequence[Path] = ()) -> None:
    """`inputs` are the settings files that the model was read with. They are never replaced, even with `overwrite`."""
    spec, beside = model.spec, path.with_name(SETTINGS_FILE)
    unsupported = {
        "this perspective camera": spec.camera.projection == "perspective",
        "the regressor": not spec.parts.in_original,
        "--network.rotation axes": spec.network.rotation != "vector",
    }
    for feature, used in unsupported.items():
        require(not used, f"The original lacks {feature}, so it cannot run this model. `c3dpo export` writes ONNX.")
    settings = _from_spec(spec)
    if conflict := _conflict(beside, settings):
        require(overwrite, f"{conflict} Choose another folder, or pass --overwrite.")
    if conflict or not beside.exists():  # a matching file is kept, since it may hold a whole experiment's settings
        outputs = Outputs(overwrite=overwrite, inputs=inputs)
        outputs.check([beside])
        outputs.write_text(beside, yaml.safe_dump(nested(settings)))
    state = {original_name(name): _as_convolution(value) for name, value in model.weights.items()}
    write_pickle(path, state, overwrite)
    say(f"Wrote {path}, with its settings in {beside}")
    if spec.mirror:
        say("This model mirrors its depth, for which the original has no setting. Negate the z of its results.")
    if spec.normalize.scale == "sample":
        say(
            "The original does not scale its input. Scale each sample first, so that the root mean square distance "
            f"of its visible points from their centroid is {spec.normalize.radius:g}."
        )


def _conflict(file: Path, settings: Mapping[str, Any]) -> str | None:
    """Why `file` does not suit a model with these settings. It is never renamed, since other checkpoints need it."""
    if not file.exists():
        return None
    try:
        present = {name: default for name, (_, default) in _STORED.items()} | read_settings(file)
    except UserError:
        return f"{file} exists, and does not hold the original's settings."
    compared = (name for name in settings if name in present and name != "MODEL.connectivity_setup")
    differing = [name for name in compared if present[name] != settings[name]]
    return f"{file} describes another model ({', '.join(differing[:3])})." if differing else None


def original_name(name: str) -> str:
    ours = next(prefix for prefix in _MODULES if name.startswith(f"{prefix}."))
    rest = name.removeprefix(ours)
    if layer := re.fullmatch(r"(?:\.blocks\.(\d+))?\.(\w+)\.(linear|norm)(\.\w+)", rest):
        block, role, kind, leaf = layer.groups()
        rest = f".{int(block) + 1 if block else 0}.{'conv' if kind == 'linear' else 'bn'}{_LAYERS[role]}{leaf}"
    return _MODULES[ours] + rest


def _as_convolution(weight: Tensor) -> Tensor:
    return weight[..., None, None] if weight.ndim == 2 else weight


def _sizes(state: Mapping[str, Tensor], path: Path) -> dict[str, Any]:
    """The settings that follow from the shapes of the weights."""
    require(
        all(name in state and state[name].ndim == 4 for name in ("phi.0.conv1.weight", "shape_layer.weight")),
        f"{path} is not a C3DPO model: its first entry is {next(iter(state))}.",
    )
    sizes: dict[str, Any] = {
        "MODEL.n_keypoints": len(state["shape_layer.weight"]) // 3,
        "MODEL.shape_basis_size": state["shape_layer.weight"].shape[1],
        "MODEL.camera_translation": "translation_layer.weight" in state,
        "MODEL.camera_scale": "scale_layer.0.weight" in state,
        "MODEL.canonicalization.use": "psi.0.conv1.weight" in state,
    }
    for trunk, group in (("phi", "MODEL"), ("psi", "MODEL.canonicalization")):
        if (stem := state.get(f"{trunk}.0.conv1.weight")) is not None:
            sizes[f"{group}.n_fully_connected"] = len(stem)
            blocks = [name for name in state if re.fullmatch(rf"{trunk}\.\d+\.conv3\.weight", name)]
            sizes[f"{group}.n_layers"] = len(blocks)
    return sizes


def _to_spec(settings: Mapping[str, Any], source: Path) -> ModelSpec:
    values = {"points": settings["MODEL.n_keypoints"], "normalize.scale": "fixed"}
    for name, (ours, default) in _STORED.items():
        value = settings.get(name, default)
        values[ours] = _WORDS.get(name, {}).get(str(value), value)
    if settings.get("MODEL.connectivity_setup") == "h36m" and values["points"] == 17:
        values["bones"] = _H36M_BONES
    spec = from_dict(ModelSpec, nested(values), source)
    require(0 <= spec.normalize.root < spec.points, f"{source}: root_joint is not one of the {spec.points} points.")
    require(spec.normalize.rescale > 0, f"{source}: keypoint_rescale must be above 0.")
    return spec


def _from_spec(spec: ModelSpec) -> dict[str, Any]:
    settings: dict[str, Any] = {"MODEL.n_keypoints": spec.points}
    for name, (ours, _) in _STORED.items():
        value: Any = reduce(getattr, ours.split("."), spec)
        settings[name] = {word: theirs for theirs, word in _WORDS.get(name, {}).items()}.get(value, value)
    if spec.normalize.scale == "sample":
        settings["MODEL.keypoint_rescale"] = 1.0
    return settings | {"MODEL.connectivity_setup": "h36m" if set(spec.bones) == set(_H36M_BONES) else "NONE"}


def _renamed(state: Mapping[str, Tensor], spec: ModelSpec, path: Path, source: Path) -> dict[str, Tensor]:
    """The state dict under our names. It must have exactly the expected entries."""
    with torch.device("meta"):
        expected = prefixed("lifter.", spec.lifter().state_dict())
        if canonicalizer := spec.canonicalizer():
            expected |= prefixed("canonicalizer.", canonicalizer.state_dict())
    names = {original_name(ours): ours for ours in expected}
    misfits = [name for name in state if name not in names]
    misfits += [
        name
        for name, ours in names.items()
        if name not in state or state[name].shape != _as_convolution(expected[ours]).shape
    ]
    require(
        not misfits,
        f"{path} does not fit {source}. Missing, unknown or of another shape: {', '.join(misfits[:5])}.",
    )
    return {ours: state[name].reshape(expected[ours].shape) for name, ours in names.items()}
