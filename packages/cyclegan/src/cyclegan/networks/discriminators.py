"""The original's discriminators. They give a map of raw scores, (N, 1, h, w), in which higher means more real."""

from itertools import pairwise

from torch import nn

from cyclegan.networks.config import DiscriminatorConfig
from cyclegan.networks.layers import has_bias, norm_layer


class PatchDiscriminator(nn.Sequential):
    def __init__(self, config: DiscriminatorConfig, channels: int) -> None:
        widths = [config.width * min(2**level, 8) for level in range(config.layers + 1)]
        layers: list[nn.Module] = [nn.Conv2d(channels, widths[0], 4, 2, 1), nn.LeakyReLU(0.2)]
        for level, (before, after) in enumerate(pairwise(widths), start=1):
            stride = 2 if level < config.layers else 1
            convolution = nn.Conv2d(before, after, 4, stride, 1, bias=has_bias(config.norm))
            layers += [convolution, norm_layer(config.norm, after), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(widths[-1], 1, 4, 1, 1))


class PixelDiscriminator(nn.Sequential):
    def __init__(self, config: DiscriminatorConfig, channels: int) -> None:
        width, bias = config.width, has_bias(config.norm)
        super().__init__(
            nn.Conv2d(channels, width, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 1, bias=bias),
            norm_layer(config.norm, 2 * width),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 1, 1, bias=bias),
        )
