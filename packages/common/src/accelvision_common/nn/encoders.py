"""Encoders from timm.

A task builds its network with random weights, and the engine loads the published ones on a fresh start:

    self.encoder, channels = create_encoder(config.name, levels=3)  # in the network
    self.normalize = Normalize.for_encoder(config.name)

    def pretrained_parts(self):  # in the task
        return pretrained_part("network.encoder", config, lambda: build_encoder(config, levels=3)[0])

`config` is one of the classes in `config.encoder`. To freeze early levels, see `nn.freezing`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import huggingface_hub
import timm
import torch
from safetensors.torch import load_file
from timm.layers.patch_embed import PatchEmbed
from torch import Tensor, nn

from accelvision_common.config.encoder import EncoderSettings, offline_advice
from accelvision_common.errors import UserError, require
from accelvision_common.nn.vision_transformer import DINOV2, FeaturePyramid, from_transformers_layout

Colour = tuple[float, float, float]

_STRIDES = (4, 8, 16, 32)
_HUB_FILE = "model.safetensors"
_IMAGENET: tuple[Colour, Colour] = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build_encoder(config: EncoderSettings, *, levels: int = 4, in_channels: int = 3) -> tuple[nn.Module, list[int]]:
    """Like `create_encoder`, but with the published weights if `config.pretrained` is set."""
    return create_encoder(config.name, levels=levels, in_channels=in_channels, **_weight_options(config))


def build_transformer(config: EncoderSettings, *, in_channels: int = 3) -> nn.Module:
    """Like `create_transformer`, but with the published weights if `config.pretrained` is set."""
    return create_transformer(config.name, in_channels=in_channels, **_weight_options(config))


def pretrained_part(
    submodule: str, config: EncoderSettings, build: Callable[[], nn.Module]
) -> dict[str, Callable[[], nn.Module]]:
    """The entry of `Task.pretrained_parts` for an encoder. `build` makes a copy of it with the published weights."""
    return {submodule: build} if config.pretrained else {}


def _weight_options(config: EncoderSettings) -> dict[str, Any]:
    return {"pretrained": config.pretrained, "weights": config.weights, "remedy": offline_advice(config)}


def create_pretrained(name: str, *, remedy: str, weights: Path | None = None, **options: Any) -> nn.Module:
    """The timm model `name` with its published weights, or with those in the file `weights`.

    It never falls back to random weights. `remedy` tells the user what to do if the download fails.
    """
    _require_known(name)
    require(weights is None or weights.is_file(), f"The weights file {weights} does not exist.")
    try:
        source = _weights_source(name, weights)
        network: nn.Module = timm.create_model(
            _timm_name(name), pretrained=True, pretrained_cfg_overlay=source, **options
        )
    except Exception as error:  # the hub client, the file readers and timm share no exception type
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"The pretrained weights of {name} could not be loaded ({cause}). {remedy}") from None
    return network


def create_transformer(
    name: str, *, pretrained: bool = False, remedy: str = "", weights: Path | None = None, in_channels: int = 3
) -> nn.Module:
    """A plain vision transformer without a classifier, for images of any whole number of patches."""
    require(is_plain_transformer(name), f"{name} is not a plain vision transformer. Try {next(iter(DINOV2))}.")
    options: dict[str, Any] = {"dynamic_img_size": True, "num_classes": 0, "global_pool": "", "in_chans": in_channels}
    if pretrained:
        return create_pretrained(name, remedy=remedy, weights=weights, **options)
    return create_untrained(name, **options)


def is_plain_transformer(name: str) -> bool:
    """Whether the model keeps one grid of patches in all its blocks, as ViT, DeiT, DINOv2 and EVA do."""
    _require_known(name)
    return bool(timm.models.is_model_in_modules(_timm_name(name), ("vision_transformer", "deit", "eva")))


def create_untrained(name: str, **options: Any) -> nn.Module:
    """The timm model `name` with random weights."""
    _require_known(name)
    network: nn.Module = timm.create_model(_timm_name(name), **options)
    return network


def create_encoder(
    name: str,
    *,
    pretrained: bool = False,
    remedy: str = "",
    weights: Path | None = None,
    levels: int = 4,
    in_channels: int = 3,
) -> tuple[nn.Module, list[int]]:
    """Return a timm network that gives feature maps (N, C, H, W) for any image size, and their channel counts.

    The maps are the first `levels` of those at strides 4, 8, 16 and 32. Later layers are left out.
    """
    if is_plain_transformer(name):
        transformer = create_transformer(
            name, pretrained=pretrained, remedy=remedy, weights=weights, in_channels=in_channels
        )
        pyramid = FeaturePyramid(transformer, _STRIDES[:levels])
        return pyramid, levels * [pyramid.patches.channels]
    options: dict[str, Any] = {"features_only": True, "in_chans": in_channels}
    if getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False):
        options["strict_img_size"] = False  # Swin models accept this; others raise TypeError
    try:
        with torch.device("meta"):
            probe: Any = timm.create_model(name, **options)
        strides = probe.feature_info.reduction()
    except TypeError:
        raise UserError(f"{name} takes images of only one size, and an encoder needs any. Try resnet18.") from None
    except (RuntimeError, AssertionError):  # timm raises these for a model without feature maps
        strides = []
    wanted = _STRIDES[:levels]
    require(
        set(wanted) <= set(strides),
        f"{name} has feature maps at strides {strides}, and an encoder needs {list(wanted)}. Try resnet18.",
    )
    last_at = {stride: index for index, stride in enumerate(strides)}
    options["out_indices"] = [last_at[stride] for stride in wanted]
    create = partial(create_pretrained, remedy=remedy, weights=weights) if pretrained else create_untrained
    encoder: Any = create(name, **options)
    if stages := getattr(encoder, "_stage_out_idx", None):  # MobileNets and EfficientNets would run unused blocks
        encoder.blocks = encoder.blocks[: max(stages)]
    for module in encoder.modules():
        if isinstance(module, PatchEmbed):  # otherwise it refuses sides that the patch size does not divide
            module.dynamic_img_pad = True
    if getattr(encoder, "output_fmt", None) == "NHWC":
        encoder.register_forward_hook(_channels_first)
    return encoder, encoder.feature_info.channels()


def pretraining_statistics(name: str) -> tuple[Colour, Colour]:
    """The mean and standard deviation of RGB in [0, 1] that a timm model's published weights expect."""
    _require_known(name)
    config: Any = timm.models.get_pretrained_cfg(_timm_name(name)) or timm.models.PretrainedCfg()
    return config.mean, config.std


def _timm_name(name: str) -> str:
    return DINOV2.get(name, name)


def _require_known(name: str) -> None:
    name = _timm_name(name)
    require(timm.is_model(name), f"timm has no model named {name!r}. timm.list_pretrained() lists them.")
    architecture, dot, _ = name.partition(".")
    tagged = timm.models.get_arch_pretrained_cfgs(architecture) if dot else {}
    require(not dot or name in tagged, f"timm has no weights named {name!r}. It has {', '.join(tagged) or 'none'}.")


def _channels_first(module: nn.Module, inputs: object, maps: list[Tensor]) -> list[Tensor]:
    return [features.permute(0, 3, 1, 2) for features in maps]


def _weights_source(name: str, weights: Path | None) -> dict[str, Any] | None:
    """The value for timm's `pretrained_cfg_overlay`. With None, timm downloads the weights itself."""
    architecture = _timm_name(name).partition(".")[0]
    dinov2 = next((repository for repository, known in DINOV2.items() if known == architecture), None)
    if dinov2 and (weights is None or weights.suffix == ".safetensors"):
        file = weights or _cached(dinov2) or huggingface_hub.hf_hub_download(dinov2, _HUB_FILE)
        return {"state_dict": from_transformers_layout(load_file(file))}
    local = weights or _cached(getattr(timm.models.get_pretrained_cfg(_timm_name(name)), "hf_hub_id", None))
    return {"file": str(local)} if local else None


def _cached(repository: str | None) -> str | None:
    """The path of weights that were downloaded earlier. Given only a name, timm would contact the Hub every time."""
    file = huggingface_hub.try_to_load_from_cache(repository, _HUB_FILE) if repository else None
    return file if isinstance(file, str) else None


class Normalize(nn.Module):
    """Maps RGB images (N, 3, H, W) in [0, 1] to the range that a pretrained network was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...] = _IMAGENET[0], std: tuple[float, ...] = _IMAGENET[1]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    @classmethod
    def for_encoder(cls, name: str) -> Self:
        return cls(*pretraining_statistics(name))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
