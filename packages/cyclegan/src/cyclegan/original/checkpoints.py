"""Reads and writes the original's checkpoints, which have one file for each network."""

import re
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.storage import is_ours, plain_state_dict, read_pickle, under, write_pickle
from cyclegan.model import StoredModel
from cyclegan.original.files import find_generator
from cyclegan.original.layouts import (
    State,
    infer_discriminator,
    infer_generator,
    original_keys,
    without_stale_statistics,
)
from cyclegan.spec import NETWORKS, ModelSpec

_NETWORK_IN_NAME = re.compile(r"(?<![A-Za-z])[GD]_[AB](?![A-Za-z])")
_PIX2PIX_NAME = re.compile(r"(?<=net_)[GD](?=\.pth$)")  # its only two networks


def read_any(path: Path, network: str | None = None) -> StoredModel:
    """Read one of our models, or an original's file together with the other networks of the same checkpoint."""
    if is_ours(path):
        return StoredModel.read(path)
    if path.is_dir():
        path = _latest_in(path)
    named = _network_in(path)
    files = {network or named or _pix2pix_network_in(path) or "G_A": path}
    if network in (None, named):
        files |= {name: sibling for name, sibling in _siblings(path).items() if sibling.is_file()}
    states = {name: without_stale_statistics(plain_state_dict(read_pickle(file), file)) for name, file in files.items()}
    spec = _infer_spec(states, files)
    weights: dict[str, Tensor] = {}
    for name, state in states.items():
        weights |= _renamed(name, state, spec, files[name])
        say(f"Read {name} from {files[name]}: {_describe(name, spec)}")
    return StoredModel(spec, weights, path)


def _siblings(path: Path) -> dict[str, Path]:
    """The expected path of each network of the same checkpoint."""
    if named := _network_in(path):
        return {name: path.with_name(path.name.replace(named, name)) for name in NETWORKS}
    if _pix2pix_network_in(path):
        return {f"{kind}_A": path.with_name(_PIX2PIX_NAME.sub(kind, path.name)) for kind in "GD"}
    return {}


def _latest_in(folder: Path) -> Path:
    if (file := find_generator(folder)) is None:
        others = ", ".join(sorted(path.name for path in folder.glob("*.pth"))[:8])
        hint = f" Name one of its files instead: {others}." if others else ""
        raise UserError(f"{folder} holds no model of ours, and no latest_net_G_A.pth or latest_net_G.pth.{hint}")
    return file


def write_original(model: StoredModel, path: Path, network: str | None, module_prefix: bool, overwrite: bool) -> None:
    kind = (_pix2pix_network_in(path) or "G")[0]
    name = network or _network_in(path) or f"{kind}_{model.spec.default_direction[0]}"
    generator = model.spec.generator
    require(
        model.spec.discriminator.arch in ("patch", "pixel")
        if name.startswith("D")
        else generator.arch in ("resnet", "unet") and generator.upsampling == "transposed",
        "The original has no guided generator, painter or resize upsampling, so it could not load this model. "
        "`cyclegan export` writes it as ONNX.",
    )
    keys = original_keys(model.load(name), generator if name.startswith("G") else model.spec.discriminator)
    weights, prefix = under(f"{name}.", model.weights), "module." if module_prefix else ""
    write_pickle(path, {prefix + theirs: weights[ours] for ours, theirs in keys.items()}, overwrite)
    say(f"Wrote {name} to {path}: {_describe(name, model.spec)}")


def _network_in(path: Path) -> str | None:
    found = _NETWORK_IN_NAME.findall(path.name)
    return str(found[-1]) if found else None


def _pix2pix_network_in(path: Path) -> str | None:
    found = _PIX2PIX_NAME.search(path.name)
    return f"{found[0]}_A" if found else None


def _infer_spec(states: dict[str, dict[str, Tensor]], files: dict[str, Path]) -> ModelSpec:
    first = next((name for name in states if name.startswith("G")), None)
    if first is None:
        raise UserError(f"{next(iter(files.values()))} is a discriminator. Convert its generator, which includes it.")
    if (found := infer_generator(states[first])) is None:
        raise UserError(f"{files[first]} is not a CycleGAN generator: its first entry is {next(iter(states[first]))}.")
    generator, source, target = found
    require({source, target} <= {1, 3}, f"{files[first]} maps {source} channels to {target}; 1 and 3 are supported.")
    if first == "G_A":
        spec = ModelSpec(generator=generator, channels_a=source, channels_b=target)
    else:
        spec = ModelSpec(generator=generator, channels_a=target, channels_b=source, default_direction="BtoA")
    for name in ("D_A", "D_B"):
        if name in states and (discriminator := infer_discriminator(states[name])):
            spec = replace(spec, discriminator=discriminator[0], paired=discriminator[1] == source + target)
    return spec


def _renamed(name: str, state: State, spec: ModelSpec, file: Path) -> dict[str, Tensor]:
    """The state dict under our names. Its keys and shapes must match the network's exactly."""
    with torch.device("meta"):
        network = spec.factory.build(name)
    expected = network.state_dict()
    keys = original_keys(network, spec.generator if name.startswith("G") else spec.discriminator)
    # BatchNorm has counted its batches only since torch 0.4.1.
    state = {key: torch.tensor(0) for key in keys.values() if key.endswith("num_batches_tracked")} | dict(state)
    mismatches = [key for ours, key in keys.items() if key not in state or state[key].shape != expected[ours].shape]
    mismatches += [key for key in state if key not in keys.values()]
    require(
        not mismatches,
        f"{file} resembles the original's {_describe(name, spec)}, but does not match it. "
        f"Missing, unknown or of another shape: {', '.join(mismatches[:5])}.",
    )
    return {f"{name}.{ours}": state[theirs] for ours, theirs in keys.items()}


def _describe(name: str, spec: ModelSpec) -> str:
    """The network's architecture, in terms of the original's flags."""
    if name.startswith("D"):
        discriminator = spec.discriminator
        kind = "pixel" if discriminator.arch == "pixel" else f"n_layers, n_layers_D {discriminator.layers}"
        return f"netD {kind}, ndf {discriminator.width}, norm {discriminator.norm}"
    generator = spec.generator
    parts = [
        f"netG unet_{generator.stride}" if generator.arch == "unet" else f"netG resnet_{generator.blocks}blocks",
        f"ngf {generator.width}",
        f"norm {generator.norm}",
        *(["dropout"] if generator.dropout else []),
        *(["the Ascend port's zero padding"] if generator.padding == "zeros" else []),
    ]
    return ", ".join(parts)
