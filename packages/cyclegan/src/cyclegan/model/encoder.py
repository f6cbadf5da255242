"""The frozen pretrained network through which both the painter and its discriminator see pictures."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from accelvision_common.fast.folding import fold_norms
from accelvision_common.pretrained import Normalize, create_encoder, local_weights_remedy, pretraining_statistics
from cyclegan.config import EncoderConfig
from cyclegan.pixels import as_rgb

LEVELS, STRIDE = 4, 32
_FLOOR = 0.1  # of a map's mean deviation, so that a channel which the data hardly stirs is not blown up


class Encoder(nn.Module):
    """Maps pictures of any channels to standardised maps at strides 4, 8, 16 and 32."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        remedy = local_weights_remedy("encoder")
        self.network, channels = create_encoder(
            config.name, pretrained=config.pretrained, weights=config.weights, remedy=remedy, levels=LEVELS
        )
        fold_norms(self.network.eval())
        _replace_stem(self.network)
        self.normalize = Normalize(*pretraining_statistics(config.name))
        self.standardize = nn.ModuleList(_Standardize(count) for count in channels)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return [layer(maps) for layer, maps in zip(self.standardize, self._raw(pictures), strict=True)]

    def _raw(self, pictures: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.network(self.normalize(as_rgb(pictures) / 2 + 0.5))
        return maps

    @torch.no_grad()
    def calibrate(self, pictures: Tensor) -> None:
        """Give every channel a mean of 0 and a deviation near 1 on these pictures."""
        for layer, maps in zip(self.standardize, self._raw(pictures), strict=True):
            assert isinstance(layer, _Standardize)
            deviation, mean = torch.std_mean(maps, dim=(0, 2, 3))
            scale = 1 / (deviation + _FLOOR * deviation.mean() + 1e-6)
            layer.scale.copy_(scale[:, None, None])
            layer.shift.copy_(-(mean * scale)[:, None, None])


@cache
def map_channels(name: str) -> tuple[int, ...]:
    with torch.device("meta"):
        return tuple(create_encoder(name, pretrained=False, remedy="", levels=LEVELS)[1])


class _Standardize(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels, 1, 1))
        self.register_buffer("shift", torch.zeros(channels, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.addcmul(self.shift.to(maps.dtype), maps, self.scale.to(maps.dtype))


def _replace_stem(network: Any) -> None:
    stem, norm = getattr(network, "conv1", None), getattr(network, "bn1", None)
    if type(stem) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
        return
    if (stem.kernel_size, stem.stride, stem.padding) == ((7, 7), (2, 2), (3, 3)):
        network.conv1, network.bn1 = _UnshuffledStem(fuse_conv_bn_eval(stem, norm)), nn.Identity()


class _UnshuffledStem(nn.Module):
    """A ResNet's first convolution, as one of stride 1 over blocks of 2 x 2 pixels.

    Its gradient to only three channels fills few vector lanes, and took a third of the encoder's backward pass.
    """

    def __init__(self, stem: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(4 * stem.in_channels, stem.out_channels, 4)
        weight = F.pixel_unshuffle(F.pad(stem.weight.detach(), (1, 0, 1, 0)), 2)
        self.convolution.load_state_dict({"weight": weight, "bias": stem.bias})

    def forward(self, pictures: Tensor) -> Tensor:
        maps: Tensor = self.convolution(F.pixel_unshuffle(F.pad(pictures, (4, 2, 4, 2)), 2))
        return maps
