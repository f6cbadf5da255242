"""The network. A transformer's patches give the semantics, and a shallow convolutional path gives the edges."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.nn import PatchFeatures, build_transformer, to_stride
from refinenet.config import OUTPUT_STRIDE, DecoderConfig, EncoderConfig

_CONTEXT_WIDTH = 3  # as a multiple of the detail path's width
_REFINEMENTS = 2


def _conv(source: int, target: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution and BatchNorm. An even kernel at stride 2 keeps each output centred on its input pixels."""
    convolution = nn.Conv2d(source, target, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(target))


class DetailDecoder(nn.Module):
    """Maps an image (N, bands, H, W) and its patch features (N, channels, H / stride, W / stride) to logits."""

    def __init__(self, config: DecoderConfig, bands: int, channels: int, num_classes: int) -> None:
        super().__init__()
        width, wide, self._stride = config.width, _CONTEXT_WIDTH * config.width, config.patch_stride
        self.project = nn.Sequential(nn.Dropout2d(config.dropout), _conv(channels, wide, 1), nn.ReLU(inplace=True))
        self.context = _conv(wide, wide)
        self.coarse_classifier = nn.Conv2d(wide, num_classes, 1)
        self.narrow = _conv(wide, width, 1)
        self.detail = nn.Sequential(
            *(_conv(bands, max(width // 2, 1), 4, stride=2), nn.ReLU(inplace=True)),
            *(_conv(max(width // 2, 1), width, 4, stride=2), nn.ReLU(inplace=True)),
            _conv(width, width),
        )
        self.refine = nn.ModuleList(_conv(width, width) for _ in range(_REFINEMENTS))
        self.classifier = nn.Conv2d(width, num_classes, 1)

    def forward(self, images: Tensor, features: Tensor) -> Tensor:
        size = images.shape[-2:]
        patches = self.project(features)
        patches = patches + self.context(patches).relu()
        padded = F.pad(images, (0, -size[1] % OUTPUT_STRIDE, 0, -size[0] % OUTPUT_STRIDE))
        x = (self._upsample(self.narrow(patches), size) + self.detail(padded)).relu()
        for refine in self.refine:
            x = x + refine(x).relu()
        # The narrow path only corrects the coarse logits, so it can have fewer channels than there are classes.
        logits: Tensor = self.classifier(x) + self._upsample(self.coarse_classifier(patches), size)
        return logits

    def _upsample(self, patches: Tensor, size: Sequence[int]) -> Tensor:
        return to_stride(patches, self._stride, OUTPUT_STRIDE, size)


def build_patch_encoder(config: EncoderConfig, stride: int, in_channels: int = 3) -> PatchFeatures:
    """Patch features from the transformer's middle block, for texture, and from its last block, for objects."""
    return PatchFeatures(build_transformer(config, in_channels=in_channels), stride, count=2)


class DetailNet(nn.Module):
    """Maps normalised images (N, C, H, W) to logits (N, classes, H / 4, W / 4)."""

    def __init__(self, encoder: EncoderConfig, decoder: DecoderConfig, num_classes: int, in_channels: int = 3) -> None:
        super().__init__()
        self.encoder = build_patch_encoder(encoder, decoder.patch_stride, in_channels)
        self.decoder = DetailDecoder(decoder, in_channels, self.encoder.count * self.encoder.channels, num_classes)

    def features(self, images: Tensor) -> Tensor:
        return torch.cat(self.encoder(images), dim=1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.decoder(images, self.features(images))
        return logits
