"""pix2pix uses the shared generators, with a conditional discriminator."""

from torch import nn

from cyclegan.networks.factory import NetworkFactory


class Pix2PixFactory(NetworkFactory):
    def discriminator(self, in_channels: int, out_channels: int) -> nn.Module:
        """It sees the generator's input and output, concatenated."""
        return super().discriminator(in_channels, in_channels + out_channels)
