"""Converts the originals' checkpoints to and from our model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.storage import is_ours, plain_state_dict, prefixed, read_pickle, under, write_pickle
from refinenet.config import MOBILENET, Origin
from refinenet.model import PREFIX, StoredModel, build_network
from refinenet.original.weight_names import MOBILE_FIRST_CHANNELS, RESNETS, infer_architecture, original_layout
from refinenet.segmentation.labels import Labels, numbered_names
from refinenet.spec import ModelSpec

_TRAINER_KEYS = ("model", "segmenter", "state_dict")


def read_any(path: Path, origin: Origin | None = None) -> StoredModel:
    """Read one of our models or an original's checkpoint. Only the weights of a trainer's checkpoint are kept."""
    if is_ours(path):
        return StoredModel.read(path)
    if path.is_dir():
        path /= "checkpoint.pth.tar"
    contents = read_pickle(path)
    if isinstance(contents, Mapping):
        contents = next((contents[key] for key in _TRAINER_KEYS if key in contents), contents)
    state = plain_state_dict(contents, path)
    if (found := infer_architecture(state)) is None:
        raise UserError(
            f"{path} matches no RefineNet: its first entry is {next(iter(state))}. "
            "The weights of an encoder alone are given to training with --encoder.weights."
        )
    encoder, decoder, classes = found
    if decoder.arch == "full":  # the only decoder of the Ascend port
        decoder = replace(decoder, pool_at_stride_4=origin != "ascend")
    spec = ModelSpec(encoder=encoder, decoder=decoder, labels=Labels(names=numbered_names(classes)))
    weights = _renamed(state, spec, path)
    say(f"Read {_describe(spec)} from {path}")
    return StoredModel(spec, prefixed(PREFIX, weights), path)


def write_original(model: StoredModel, path: Path, module_prefix: bool, overwrite: bool = False) -> None:
    """Write a bare state dict or, for a .tar file, a checkpoint that the originals' --ckpt-path loads."""
    spec = model.spec
    encoder, mobile = spec.encoder.partition(".")[0], spec.decoder.arch == "mobile"
    require(
        encoder == MOBILENET if mobile else encoder in RESNETS.values() and spec.decoder.arch != "compact",
        f"The originals have no {spec.decoder.arch} decoder on {encoder}, so they could not load this model. "
        "`refinenet export` writes it as ONNX.",
    )
    require(
        spec.decoder.width == 256 and (spec.decoder.pool_at_stride_4 or spec.decoder.arch == "full"),
        "The originals have neither another decoder width nor a light decoder without its last pooling. "
        "`refinenet export` writes this model as ONNX.",
    )
    weights = under(PREFIX, model.weights)
    state: dict[str, Tensor] = {}
    for ours, names in original_layout(weights, mobile).items():
        parts = weights[ours].tensor_split([MOBILE_FIRST_CHANNELS[names[0]]], dim=1) if names[1:] else [weights[ours]]
        state |= {name: part.clone() for name, part in zip(names, parts, strict=True)}
    state = prefixed("module." if module_prefix else "", state)
    write_pickle(path, {"model": state, "epoch": 0, "best_val": [0.0]} if path.suffix == ".tar" else state, overwrite)
    say(f"Wrote {_describe(spec)} to {path}")
    if (spec.mean, spec.std, spec.size) != (ModelSpec.mean, ModelSpec.std, 0):
        say(f"The file does not record that it needs mean {spec.mean}, std {spec.std} and --size {spec.size}.")


def _renamed(state: Mapping[str, Tensor], spec: ModelSpec, path: Path) -> dict[str, Tensor]:
    """The state dict under our names. Its entries must match the network's exactly."""
    with torch.device("meta"):
        expected = build_network(spec).state_dict()
    layout = original_layout(expected, spec.decoder.arch == "mobile")
    known = [name for names in layout.values() for name in names]
    # BatchNorm has counted its batches only since torch 0.4.1.
    state = {name: torch.tensor(0) for name in known if name.endswith("num_batches_tracked")} | dict(state)
    weights, mismatches = {}, sorted(state.keys() ^ set(known))
    for ours, names in layout.items() if not mismatches else ():
        parts = [state[name] for name in names]
        joins = len(parts) > 1 and all(part.ndim == 4 and len(part) == len(parts[0]) for part in parts)
        weights[ours] = torch.cat(parts, dim=1) if joins else parts[0]
        if weights[ours].shape != expected[ours].shape:
            mismatches += names
    require(
        not mismatches,
        f"{path} is not {_describe(spec)}, although it resembles one. "
        f"Missing, unknown or of another shape: {', '.join(mismatches[:5])}.",
    )
    return weights


def _describe(spec: ModelSpec) -> str:
    kind = "a full" if spec.decoder.arch == "full" else "a light-weight"
    pooling = "" if spec.decoder.pool_at_stride_4 else ", no pooling at stride 4, as in the Ascend port"
    return f"{kind} RefineNet ({spec.encoder}, {spec.labels.count} classes{pooling})"
