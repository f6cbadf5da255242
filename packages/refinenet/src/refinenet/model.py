"""An encoder and a decoder, joined."""

import torch
from torch import Tensor, nn

from refinenet.config import DecoderConfig, EncoderConfig
from refinenet.methods.refinenet.network import Decoder
from refinenet.methods.detail.network import DetailDecoder
from refinenet.methods.refinenet.encoders import build_encoder, build_patch_encoder


class RefineNet(nn.Module):
    """Maps normalised images (N, C, H, W) to logits (N, classes, H / 4, W / 4). ResNets round those sides up."""

    def __init__(self, encoder: EncoderConfig, decoder: DecoderConfig, num_classes: int, in_channels: int = 3) -> None:
        super().__init__()
        self.encoder, channels = build_encoder(encoder, in_channels)
        self.decoder = Decoder(decoder, channels, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.encoder(images))
        return logits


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


def build_network(
    encoder: EncoderConfig, decoder: DecoderConfig, num_classes: int, in_channels: int
) -> RefineNet | DetailNet:
    return (DetailNet if decoder.arch == "detail" else RefineNet)(encoder, decoder, num_classes, in_channels)
