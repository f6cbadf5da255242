"""Pretrained networks from timm."""

from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn

from accelvision_common.errors import UserError, require

_STRIDES = (4, 8, 16, 32)


def create_pretrained(name: str, *, remedy: str, weights: Path | None = None, **options: Any) -> nn.Module:
    """The timm model `name` with its published weights, or with those in the file `weights`.

    It never falls back to random weights. `remedy` tells the user what to do when they cannot be fetched.
    """
    require(timm.is_model(name), f"timm has no model named {name!r}. timm.list_pretrained() lists them.")
    require(weights is None or weights.is_file(), f"The weights file {weights} does not exist.")
    try:
        file = weights or _cached(name)
        overlay = {"file": str(file)} if file else None
        network: nn.Module = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # the hub client, the file readers and timm share no exception type
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"The pretrained weights of {name} could not be loaded ({cause}). {remedy}") from None
    return network


def create_encoder(
    name: str, *, pretrained: bool, remedy: str, weights: Path | None = None
) -> tuple[nn.Module, list[int]]:
    """A timm network that returns its feature maps at strides 4, 8, 16 and 32, and their channel counts."""
    require(timm.is_model(name), f"timm has no model named {name!r}. timm.list_pretrained() lists them.")
    try:
        with torch.device("meta"):
            strides = _feature_info(timm.create_model(name, features_only=True)).reduction()
    except (RuntimeError, AssertionError):  # how timm says that a model has no feature maps
        strides = []
    require(
        set(_STRIDES) <= set(strides),
        f"{name} has feature maps at strides {strides}, and an encoder needs 4, 8, 16 and 32. Try resnet18.",
    )
    last_at = {stride: index for index, stride in enumerate(strides)}
    options: dict[str, Any] = {"features_only": True, "out_indices": [last_at[stride] for stride in _STRIDES]}
    if pretrained:
        encoder = create_pretrained(name, remedy=remedy, weights=weights, **options)
    else:
        encoder = timm.create_model(name, **options)
    return encoder, _feature_info(encoder).channels()


def _feature_info(encoder: Any) -> Any:
    return encoder.feature_info


def _cached(name: str) -> str | None:
    """Weights fetched earlier. Given only the name, timm would ask the Hub each time."""
    config = timm.models.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        return None
    file = try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    return file if isinstance(file, str) else None


class Normalize(nn.Module):
    """Maps RGB pictures (N, 3, H, W) in [0, 1] to the range that a pretrained network was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: tuple[float, ...] = (0.485, 0.456, 0.406), std: tuple[float, ...] = (0.229, 0.224, 0.225)
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.std
