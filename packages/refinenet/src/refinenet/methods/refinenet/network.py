"""The network. Its decoder takes feature maps at strides 4, 8, 16 and 32, and returns logits at stride 4."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from refinenet.config import DecoderConfig, EncoderConfig
from refinenet.methods.refinenet.encoders import build_encoder


def _conv(source: int, target: int, kernel: int, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(source, target, kernel, padding=kernel // 2, bias=bias)


class ResidualConvUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width, 3, bias=True), _conv(width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(x.relu()).relu_())  # the skip carries x from before the ReLU
        return x + residual


class ChainedResidualPooling(nn.Module):
    """Adds context from ever larger windows."""

    def __init__(self, width: int, kernel: int, steps: int = 4, pool: bool = True) -> None:
        super().__init__()
        self.pool = nn.MaxPool2d(5, stride=1, padding=2) if pool else nn.Identity()
        self.convs = nn.ModuleList(_conv(width, width, kernel) for _ in range(steps))

    def forward(self, x: Tensor) -> Tensor:
        context = x
        for conv in self.convs:
            context = conv(self.pool(context))
            x = x + context
        return x


class RefineLevel(nn.Module):
    """Fuses one feature map with the output of the coarser level."""

    def __init__(self, config: DecoderConfig, channels: int, stride: int) -> None:
        super().__init__()
        full, mobile = config.arch == "full", config.arch == "mobile"
        coarsest, finest = stride == 32, stride == 4
        kernel, width = 3 if full else 1, config.width * (2 if coarsest and not mobile else 1)
        self.dropout = nn.Dropout(config.dropout) if stride >= 16 and not mobile else nn.Identity()
        self.project = _conv(channels, width, kernel)
        self.adapt = nn.Sequential(*(ResidualConvUnit(width) for _ in range(2 if full else 0)))
        self.fuse = nn.Identity() if coarsest or mobile else _conv(width, width, kernel)
        self.activation = nn.ReLU6() if mobile else nn.ReLU()
        self.context = ChainedResidualPooling(width, kernel, pool=config.pool_at_stride_4 or not finest)
        self.refine = nn.Sequential(*(ResidualConvUnit(width) for _ in range(3 if full else 0)))
        self.carry = nn.Identity() if finest else _conv(width, config.width, kernel)

    def forward(self, features: Tensor, carry: Tensor | None) -> Tensor:
        x: Tensor = self.fuse(self.adapt(self.project(self.dropout(features))))
        if carry is not None:
            x = x + F.interpolate(carry, x.shape[-2:], mode="bilinear", align_corners=True)
        refined: Tensor = self.carry(self.refine(self.context(self.activation(x))))
        return refined


class CompactLevel(nn.Module):
    """A level for short runs. BatchNorm allows a high learning rate, and only the coarse levels pool."""

    def __init__(self, config: DecoderConfig, channels: int, stride: int) -> None:
        super().__init__()
        width = config.width
        self.project = nn.Sequential(_conv(channels, width, 1), nn.BatchNorm2d(width))
        self.context = ChainedResidualPooling(width, kernel=1, steps=2 if stride >= 16 else 0)
        self.refine = nn.Sequential(_conv(width, width, 3), nn.BatchNorm2d(width), nn.ReLU(inplace=True))

    def forward(self, features: Tensor, carry: Tensor | None) -> Tensor:
        x: Tensor = self.project(features)
        if carry is not None:
            # Upsample by exactly 2 and crop. Resizing to fit would shift the map by an amount that depends on the
            # image size, so what is learnt on small crops would not line up on whole images.
            carry = F.interpolate(carry, scale_factor=2.0, mode="bilinear")
            x = x + F.pad(carry, (0, x.shape[-1] - carry.shape[-1], 0, x.shape[-2] - carry.shape[-2]))
        refined: Tensor = self.refine(self.context(x.relu()))
        return refined


class Decoder(nn.Module):
    def __init__(self, config: DecoderConfig, channels: Sequence[int], num_classes: int) -> None:
        super().__init__()
        compact = config.arch == "compact"
        level = CompactLevel if compact else RefineLevel
        coarse_to_fine = zip(reversed(channels), (32, 16, 8, 4), strict=True)
        self.levels = nn.ModuleList(level(config, count, stride) for count, stride in coarse_to_fine)
        self.dropout = nn.Dropout(config.dropout) if config.arch == "full" else nn.Identity()
        self.classifier = _conv(config.width, num_classes, 1 if compact else 3, bias=True)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        carry = None
        for level, level_features in zip(self.levels, reversed(features), strict=True):
            carry = level(level_features, carry)
        logits: Tensor = self.classifier(self.dropout(carry))
        return logits


class RefineNet(nn.Module):
    """Maps normalised images (N, C, H, W) to logits (N, classes, H / 4, W / 4). ResNets round those sides up."""

    def __init__(self, encoder: EncoderConfig, decoder: DecoderConfig, num_classes: int, in_channels: int = 3) -> None:
        super().__init__()
        self.encoder, channels = build_encoder(encoder, in_channels)
        self.decoder = Decoder(decoder, channels, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.encoder(images))
        return logits
