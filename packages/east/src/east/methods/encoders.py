"""Encoders. Each returns its feature maps from stride 4 on, and lists their widths in `channels`."""

from collections.abc import Sequence

from torch import Tensor, nn

from accelvision_common.nn import Normalize, build_encoder
from east.config import NetworkConfig

_VGG_BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
_MIN_WIDTH = 4


def scaled(widths: Sequence[int], factor: float) -> list[int]:
    return [max(round(width * factor), _MIN_WIDTH) for width in widths]


class VggEncoder(nn.Module):
    """VGG16 with BatchNorm, tapped after each pooling but the first."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        plan = [scaled(widths, config.width) for widths in _VGG_BLOCKS[: config.levels + 1]]
        blocks, source = [], 3
        for widths in plan:
            layers: list[nn.Module] = []
            for width in widths:
                layers += [nn.Conv2d(source, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                source = width
            layers.insert(-1, nn.MaxPool2d(2))  # pooling before the ReLU gives the same result, faster
            blocks.append(layers)
        self.levels = nn.ModuleList(nn.Sequential(*layers) for layers in (blocks[0] + blocks[1], *blocks[2:]))
        self.channels = [widths[-1] for widths in plan[1:]]

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for level in self.levels:
            x = level(x)
            features.append(x)
        return features


class TimmEncoder(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.body, self.channels = build_encoder(config, levels=config.levels)
        self.normalize = Normalize.for_encoder(config.encoder)

    def forward(self, x: Tensor) -> list[Tensor]:
        return list(self.body(self.normalize(x)))
