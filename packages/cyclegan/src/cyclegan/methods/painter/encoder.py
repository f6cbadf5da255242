"""The frozen pretrained network through which both the painter and its discriminator see images."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.nn.cpu.folding import fold_norms
from accelvision_common.nn.encoders import Normalize, create_encoder, local_weights_remedy, pretraining_statistics
from cyclegan.config import EncoderConfig
from cyclegan.pixels import as_rgb

LEVELS, STRIDE = 4, 32
_RESNET_STEM = ((7, 7), (2, 2), (3, 3))  # kernel, stride and padding
_FLOOR = 0.1  # of a map's mean deviation, so that a channel which the data hardly stirs is not blown up


class Encoder(nn.Module):
    """Maps images of any channels to standardised maps at strides 4, 8, 16 and 32."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        remedy = local_weights_remedy("encoder")
        self.network, channels = create_encoder(
            config.name, pretrained=config.pretrained, weights=config.weights, remedy=remedy, levels=LEVELS
        )
        fold_norms(self.network.eval())
        for layer in self.network.children():
            if type(layer) is nn.Conv2d and (layer.kernel_size, layer.stride, layer.padding) == _RESNET_STEM:
                layer.__class__ = _UnshuffledStem
        self.normalize = Normalize(*pretraining_statistics(config.name))
        self.standardize = nn.ModuleList(_Standardize(count) for count in channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        return [layer(maps) for layer, maps in zip(self.standardize, self._raw(images), strict=True)]

    def _raw(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.network(self.normalize(as_rgb(images) / 2 + 0.5))
        return maps

    @torch.no_grad()
    def calibrate(self, images: Tensor) -> None:
        """Give every channel a mean of 0 and a deviation near 1 on these images."""
        for layer, maps in zip(self.standardize, self._raw(images), strict=True):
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


class _UnshuffledStem(nn.Conv2d):
    """A ResNet's first convolution, as one of stride 1 over blocks of 2 x 2 pixels.

    Its gradient to only three channels fills few vector lanes, and took a third of the encoder's backward pass.
    """

    def forward(self, input: Tensor) -> Tensor:
        blocks = F.pixel_unshuffle(F.pad(input, (4, 2, 4, 2)), 2)
        return F.conv2d(blocks, F.pixel_unshuffle(F.pad(self.weight, (1, 0, 1, 0)), 2), self.bias)
