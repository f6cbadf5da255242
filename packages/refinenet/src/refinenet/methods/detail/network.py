"""The decoder of `best`. A transformer's patches say what is where, and a shallow convolutional path draws edges."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.nn.encoders import build_transformer
from accelvision_common.nn.vision_transformer import PatchFeatures, to_stride
from refinenet.config import OUTPUT_STRIDE, DecoderConfig, EncoderConfig

_CONTEXT_WIDTH = 3  # times the detail path's
_REFINEMENTS = 2


def _conv(source: int, target: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """With BatchNorm. An even kernel at stride 2 keeps each output over the centre of the pixels that it stands for."""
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
        whole_cells = F.pad(images, (0, -size[1] % OUTPUT_STRIDE, 0, -size[0] % OUTPUT_STRIDE))
        x = (self._enlarged(self.narrow(patches), size) + self.detail(whole_cells)).relu()
        for refine in self.refine:
            x = x + refine(x).relu()
        # The narrow path only corrects the patches' own verdict, so it need not carry every class.
        logits: Tensor = self.classifier(x) + self._enlarged(self.coarse_classifier(patches), size)
        return logits

    def _enlarged(self, patches: Tensor, size: Sequence[int]) -> Tensor:
        return to_stride(patches, self._stride, OUTPUT_STRIDE, size)


def build_patch_encoder(config: EncoderConfig, stride: int, in_channels: int = 3) -> PatchFeatures:
    """A transformer's patches from half way, which tell textures apart, and from its end, which tell objects."""
    return PatchFeatures(build_transformer(config, in_channels=in_channels), stride, count=2)


class DetailNet(nn.Module):
    """The network of `best`, with the input and output of `RefineNet`."""

    def __init__(self, encoder: EncoderConfig, decoder: DecoderConfig, num_classes: int, in_channels: int = 3) -> None:
        super().__init__()
        self.encoder = build_patch_encoder(encoder, decoder.patch_stride, in_channels)
        self.decoder = DetailDecoder(decoder, in_channels, self.encoder.count * self.encoder.channels, num_classes)

    def features(self, images: Tensor) -> Tensor:
        return torch.cat(self.encoder(images), dim=1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.decoder(images, self.features(images))
        return logits
