"""The convolution that the painter's decoder and discriminator are built from."""

from torch import nn

LEAK = 0.2


def convolution(in_channels: int, out_channels: int, kernel: int, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    """A convolution with Kaiming initialisation for a leaky ReLU, scaled by `gain`."""
    layer = nn.Conv2d(in_channels, out_channels, kernel, stride, padding=(kernel - stride) // 2)
    fan_in = in_channels * kernel**2
    nn.init.normal_(layer.weight, std=gain * nn.init.calculate_gain("leaky_relu", LEAK) / fan_in**0.5)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
