"""Infers a network's architecture from the original's state dict, and maps its keys to ours.

The original keeps its layers in `nn.Sequential`s, so a name is a position, counting the layers without weights.
"""

import re
from collections.abc import Iterator, Mapping

from torch import Tensor, nn

from cyclegan.networks.config import DiscriminatorConfig, GeneratorConfig, Norm

State = Mapping[str, Tensor]

_STALE_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


def without_stale_statistics(state: State) -> dict[str, Tensor]:
    """The published generators carry running statistics for instance norms, which never use them."""

    def is_stale(key: str) -> bool:
        layer, _, entry = key.rpartition(".")
        return entry in _STALE_STATISTICS and f"{layer}.weight" not in state

    return {key: value for key, value in state.items() if not is_stale(key)}


def infer_generator(state: State) -> tuple[GeneratorConfig, int, int] | None:
    """The architecture, and the channels in and out; None if this is no generator."""
    if "model.model.0.weight" in state and "model.model.3.weight" in state:
        first, last = state["model.model.0.weight"], state["model.model.3.weight"]
        levels = sum(value.ndim == 4 for value in state.values()) // 2
        # Dropout changes no key in a U-Net, so it cannot be detected. It does nothing in eval mode.
        config = GeneratorConfig(arch="unet", width=len(first), levels=levels, norm=_norm(state, "model.model.0"))
        return config, first.shape[1], last.shape[1]
    blocks = {int(found[1]) for key in state if (found := re.match(r"model\.(\d+)\.conv_block\.", key))}
    head = state.get(f"model.{17 + len(blocks)}.weight")
    if not blocks or head is None or "model.1.weight" not in state:
        return None
    inside = [int(key.split(".")[3]) for key, value in state.items() if ".10.conv_block." in key and value.ndim == 4]
    padding_layers = int(0 not in inside)
    stem = state["model.1.weight"]
    config = GeneratorConfig(
        width=len(stem),
        blocks=len(blocks),
        norm=_norm(state, "model.1"),
        dropout=max(inside, default=0) > 3 + 2 * padding_layers,
        padding="reflect" if padding_layers else "zeros",
    )
    return config, stem.shape[1], len(head)


def infer_discriminator(state: State) -> tuple[DiscriminatorConfig, int] | None:
    """The architecture, and the channels in; None if this is no discriminator."""
    if (first := state.get("net.0.weight")) is not None and first.ndim == 4:
        return DiscriminatorConfig(arch="pixel", width=len(first), norm=_norm(state, "net.2")), first.shape[1]
    if (first := state.get("model.0.weight")) is not None and first.ndim == 4:
        layers = sum(value.ndim == 4 for value in state.values()) - 2
        return DiscriminatorConfig(width=len(first), layers=layers, norm=_norm(state, "model.2")), first.shape[1]
    return None


def _norm(state: State, convolution: str) -> Norm:
    """The kind of norm layer. `convolution` names a layer that has a bias only with instance norm."""
    if any(key.endswith(".weight") and value.ndim == 1 for key, value in state.items()):
        return "batch"
    return "instance" if f"{convolution}.bias" in state else "none"


def original_keys(network: nn.Module, config: GeneratorConfig | DiscriminatorConfig) -> dict[str, str]:
    """For each entry of our network's state dict, the original's name for it."""
    if isinstance(config, DiscriminatorConfig):  # ours has the same positions
        prefix = "net" if config.arch == "pixel" else "model"
        return {key: f"{prefix}.{key}" for key in network.state_dict()}
    kinds = (nn.Conv2d, nn.ConvTranspose2d)
    convolutions = [name for name, module in network.named_modules() if isinstance(module, kinds)]
    positions = _unet_convolutions(config) if config.arch == "unet" else _resnet_convolutions(config)
    layers = dict(zip(convolutions, positions, strict=True))
    # In both layouts a norm sits one place after its convolution.
    layers = {_next(ours): _next(theirs) for ours, theirs in layers.items() if ours[-1].isdigit()} | layers
    return {key: f"{layers[key.rpartition('.')[0]]}.{key.rpartition('.')[2]}" for key in network.state_dict()}


def _next(layer: str) -> str:
    sequence, _, position = layer.rpartition(".")
    return f"{sequence}.{int(position) + 1}"


def _resnet_convolutions(config: GeneratorConfig) -> Iterator[str]:
    yield from ("model.1", "model.4", "model.7")
    pad = int(config.padding == "reflect")  # a layer of its own; zero padding is part of the convolution
    for block in range(10, 10 + config.blocks):
        yield f"model.{block}.conv_block.{pad}"
        yield f"model.{block}.conv_block.{3 + 2 * pad + config.dropout}"
    yield from (f"model.{position + config.blocks}" for position in (10, 13, 17))


def _unet_convolutions(config: GeneratorConfig) -> Iterator[str]:
    """Each level is nested in the one above. The downsampling layers come first, then the upsampling ones."""
    levels = ["model.model", *("model.model.1.model" + ".3.model" * depth for depth in range(config.levels - 1))]
    yield f"{levels[0]}.0"
    yield from (f"{level}.1" for level in levels[1:])
    yield f"{levels[-1]}.3"
    yield from (f"{level}.5" for level in reversed(levels[1:-1]))
    yield f"{levels[0]}.3"
