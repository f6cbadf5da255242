"""An encoder and a decoder, joined."""

from torch import Tensor, nn

from refinenet.config import DecoderConfig, EncoderConfig
from refinenet.model.decoders import Decoder
from refinenet.model.encoders import build_encoder

OUTPUT_STRIDE = 4


class RefineNet(nn.Module):
    """Maps normalised pictures (N, C, H, W) to logits (N, classes, H / 4, W / 4). ResNets round those sides up."""

    def __init__(self, encoder: EncoderConfig, decoder: DecoderConfig, num_classes: int, in_channels: int = 3) -> None:
        super().__init__()
        self.encoder, channels = build_encoder(encoder, in_channels)
        self.decoder = Decoder(decoder, channels, num_classes)

    def forward(self, pictures: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.encoder(pictures))
        return logits
