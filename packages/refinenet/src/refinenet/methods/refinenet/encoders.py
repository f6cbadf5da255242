"""Encoders that return feature maps at strides 4, 8, 16 and 32."""

from typing import Any

import torch
from timm.models._efficientnet_blocks import InvertedResidual
from torch import Tensor, nn

from accelvision_common.config import offline_advice
from accelvision_common.errors import require
from accelvision_common.nn import build_encoder as build_timm_encoder
from accelvision_common.nn import create_pretrained, create_untrained
from refinenet.config import MOBILENET, TINY, EncoderConfig
from refinenet.training.encoders import TIMM_NAMES


def build_encoder(config: EncoderConfig, in_channels: int = 3) -> tuple[nn.Module, list[int]]:
    """Return the encoder and the channel counts of its four feature maps."""
    if config.name == TINY:
        require(not config.pretrained, f"The {TINY} encoder has no pretrained weights. Add --encoder.no-pretrained.")
        encoder: Any = create_untrained(
            TIMM_NAMES[TINY],
            features_only=True,
            out_indices=(1, 2, 3, 4),
            stem_width=4,
            channels=(8, 8, 8, 8),
            in_chans=in_channels,
        )
        return encoder, encoder.feature_info.channels()
    if config.name != MOBILENET:
        return build_timm_encoder(config, in_channels=in_channels)
    if config.pretrained:
        source = create_pretrained(
            TIMM_NAMES[MOBILENET], remedy=offline_advice(config), weights=config.weights, in_chans=in_channels
        )
    else:
        source = create_untrained(TIMM_NAMES[MOBILENET], in_chans=in_channels)
    return MobileNetEncoder(source), [24, 32, 64 + 96, 160 + 320]


class MobileNetEncoder(nn.Module):
    """The original's MobileNetV2, made from timm's.

    The original projects two maps at stride 16, and two at 32, and adds the results. That is one projection of
    the two concatenated, so they are returned concatenated.
    """

    def __init__(self, source: Any) -> None:
        super().__init__()
        self.conv_stem, self.bn1, self.blocks = source.conv_stem, source.bn1, source.blocks
        self.blocks[0][0] = _with_expansion(self.blocks[0][0])

    def forward(self, x: Tensor) -> list[Tensor]:
        x, maps = self.bn1(self.conv_stem(x)), []
        for stage in self.blocks:
            x = stage(x)
            maps.append(x)
        return [maps[1], maps[2], torch.cat(maps[3:5], dim=1), torch.cat(maps[5:7], dim=1)]


def _with_expansion(block: Any) -> nn.Module:
    """The first block with the 1x1 convolution that the original has and timm omits, initialised to the identity."""
    expanded: Any = InvertedResidual(32, 16, exp_ratio=1.0, act_layer=nn.ReLU6)
    nn.init.dirac_(expanded.conv_pw.weight)
    expanded.bn1.running_var.fill_(1 - expanded.bn1.eps)
    expanded.conv_dw, expanded.bn2, expanded.conv_pwl, expanded.bn3 = block.conv_dw, block.bn1, block.conv_pw, block.bn2
    result: nn.Module = expanded
    return result
