"""The painter's discriminator."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from cyclegan.methods.painter.layers import LEAK, convolution
from cyclegan.networks.config import DiscriminatorConfig


class ProjectedDiscriminator(nn.Module):
    """Small heads on a frozen encoder's feature maps, after Sauer et al. (2021). Each gives a map of scores.

    One more head sees the pixels, since the encoder is insensitive to colour and sees only three bands.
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
