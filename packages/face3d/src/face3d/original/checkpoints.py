"""Converts between the original's checkpoints and our model."""

from collections.abc import Mapping
from dataclasses import astuple, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.storage import SUFFIXES, is_ours, plain_state_dict, prefixed, read_pickle, under, write_pickle
from face3d.config import NetworkConfig
from face3d.model import StoredModel, build_network
from face3d.spec import ModelSpec, Modes

_BACKBONES = ("resnet18", "resnet34", "resnet50")
_LAYERS = 7  # in the original's head, which splits the translation into xy and z
_KINDS = ("weight", "bias")


def read_any(path: Path) -> StoredModel:
    """Read a model of ours, an original's file, or the latest file in an original's run folder."""
    if is_ours(path) or not (path.suffix in SUFFIXES or any(path.glob("epoch_*.pth"))):
        return StoredModel.read(path)
    if path.is_dir():
        numbered = {int(tag): file for file in path.glob("epoch_*.pth") if (tag := file.stem[6:]).isdecimal()}
        latest = path / "epoch_latest.pth"
        path = latest if latest.is_file() or not numbered else numbered[max(numbered)]
    contents = read_pickle(path)
    state = plain_state_dict(contents.get("net_recon", contents) if isinstance(contents, Mapping) else contents, path)
    try:
        spec, weights = _convert_state(state)
    except (KeyError, RuntimeError, IndexError):
        raise UserError(f"{path} is not a checkpoint of Deep3DFaceRecon_pytorch: it has no net_recon.") from None
    with torch.device("meta"):
        expected = build_network(spec).state_dict()
    mismatches = [name for name in expected if name not in weights or weights[name].shape != expected[name].shape]
    mismatches += [name for name in weights if name not in expected]
    require(
        not mismatches,
        f"{path} is not the original's {spec.network.encoder}, which it resembles. "
        f"Missing, unknown or of another shape: {', '.join(mismatches[:5])}.",
    )
    return StoredModel(spec, prefixed("network.", weights), path)


def _convert_state(state: Mapping[str, Tensor]) -> tuple[ModelSpec, dict[str, Tensor]]:
    backbone = {name: value for name, value in state.items() if not name.startswith(("final_layers.", "backbone.fc."))}
    deep = "resnet34" if "backbone.layer3.5.conv1.weight" in state else "resnet18"
    network = NetworkConfig(encoder="resnet50" if "backbone.layer1.0.conv3.weight" in state else deep)
    if "backbone.fc.weight" in state:
        head = {f"head.{kind}": state[f"backbone.fc.{kind}"] for kind in _KINDS}
        return ModelSpec(network=replace(network, head="random")), backbone | head
    weights, biases = ([state[f"final_layers.{layer}.{kind}"] for layer in range(_LAYERS)] for kind in _KINDS)
    head = {"head.weight": torch.cat(weights).flatten(1), "head.bias": torch.cat(biases)}
    return ModelSpec(network=network, modes=Modes(*map(len, biases[:3]))), backbone | head


def write_original(model: StoredModel, path: Path, overwrite: bool) -> None:
    """Write only the weights, which is all that the original's test.py reads."""
    network, modes, theirs = model.spec.network, model.spec.modes, Modes()
    backbone = network.encoder.partition(".")[0]
    require(
        backbone in _BACKBONES
        and network.head in ("pooled", "random")
        and (network.levels, network.shrink, network.normalize) == (4, 1, False),
        "The original has only whole ResNets with a pooled head, so it could not load this model. "
        "`face3d export` writes it as ONNX.",
    )
    require(
        all(ours <= most for ours, most in zip(astuple(modes), astuple(theirs), strict=True)),
        f"The original takes up to {astuple(theirs)} identity, expression and albedo modes, not {astuple(modes)}.",
    )
    weights = under("network.", model.weights)
    for kind in _KINDS:
        # Modes that the face model lacks are predicted as zero.
        parts = weights.pop(f"head.{kind}").reshape(sum(modes.widths), -1).split(modes.widths)
        rows = torch.cat([F.pad(part, (0, 0, 0, n - len(part))) for part, n in zip(parts, theirs.widths, strict=True)])
        if network.head == "random":
            weights[f"backbone.fc.{kind}"] = rows.squeeze(1)
            continue
        for layer, part in enumerate(rows.split([*theirs.widths[:-1], 2, 1])):
            values = part[:, :, None, None] if kind == "weight" else part[:, 0]
            weights[f"final_layers.{layer}.{kind}"] = values.clone()
    write_pickle(path, {"net_recon": weights}, overwrite)
    say(f"Wrote {path}, for --net_recon {backbone}" + (" --use_last_fc true" if network.head == "random" else ""))
