"""The discriminators. They give a map of raw scores, (N, 1, h, w), in which higher means more real."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from cyclegan.config import DiscriminatorConfig
from cyclegan.networks.layers import LEAK, convolution, has_bias, norm_layer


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


class ProjectedDiscriminator(nn.Module):
    """Small heads on a frozen encoder's maps, after Sauer et al. (2021). It gives a map of scores for each.

    One more looks at the pixels, since the encoder cares little for colour, and sees only three bands.
    """

    def __init__(self, config: DiscriminatorConfig, maps: Sequence[int], channels: int) -> None:
        super().__init__()
        width, narrow = config.width, max(config.width // 2, 1)
        finest, *deeper = maps
        self.heads = nn.ModuleList([_head(convolution(finest, width, 2, 2), convolution(width, width, 3))])
        for level, count in enumerate(deeper, start=1):
            hidden = min(level, 2) * width
            self.heads.append(_head(convolution(count, hidden, 1), convolution(hidden, width, 3)))
        self.heads.append(_head(convolution(channels, narrow, 4, 4), convolution(narrow, narrow, 2, 2)))

    def forward(self, images: Tensor, maps: Sequence[Tensor]) -> list[Tensor]:
        return [head(x) for head, x in zip(self.heads, [*maps, images], strict=True)]


def _head(first: nn.Conv2d, second: nn.Conv2d) -> nn.Sequential:
    hidden = (spectral_norm(first), nn.LeakyReLU(LEAK), spectral_norm(second), nn.LeakyReLU(LEAK))
    return nn.Sequential(*hidden, convolution(second.out_channels, 1, 1))
