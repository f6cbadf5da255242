"""The original's two generators."""

import torch
from torch import Tensor, nn

from cyclegan.networks.config import GeneratorConfig
from cyclegan.networks.layers import ResizeConv, has_bias, norm_layer
from cyclegan.networks.tensors import at_least_float32


class ResnetGenerator(nn.Module):
    """Two downsampling layers, residual blocks and two upsampling layers. Sides are rounded up to a multiple of 4."""

    def __init__(self, config: GeneratorConfig, in_channels: int, out_channels: int) -> None:
        super().__init__()
        width, bias = config.width, has_bias(config.norm)

        def activated(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
            return nn.Sequential(convolution, norm_layer(config.norm, convolution.out_channels), nn.ReLU(inplace=True))

        self.stem = activated(nn.Conv2d(in_channels, width, 7, padding=3, padding_mode=config.padding, bias=bias))
        self.down = nn.Sequential(*(activated(nn.Conv2d(w, 2 * w, 3, 2, 1, bias=bias)) for w in (width, 2 * width)))
        self.blocks = nn.Sequential(*(ResidualBlock(config, 4 * width) for _ in range(config.blocks)))
        self.up = nn.Sequential(*(activated(_upsampling(config, 2 * w, w, 3, bias)) for w in (2 * width, width)))
        self.head = nn.Conv2d(width, out_channels, 7, padding=3, padding_mode=config.padding)

    def forward(self, x: Tensor) -> Tensor:
        return _to_image(self.head(self.up(self.blocks(self.down(self.stem(x))))))


class ResidualBlock(nn.Module):
    def __init__(self, config: GeneratorConfig, width: int) -> None:
        super().__init__()
        bias = has_bias(config.norm)
        self.branch = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, padding_mode=config.padding, bias=bias),
            norm_layer(config.norm, width),
            nn.ReLU(inplace=True),
            nn.Dropout(0.5) if config.dropout else nn.Identity(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode=config.padding, bias=bias),
            norm_layer(config.norm, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.branch(x)
        return x + change


class UnetGenerator(nn.Module):
    """A U-Net with skip connections. The input's sides must be multiples of 2 ** levels."""

    def __init__(self, config: GeneratorConfig, in_channels: int, out_channels: int) -> None:
        super().__init__()
        bias, innermost = has_bias(config.norm), config.levels - 1
        widths = [config.width * min(2**level, 8) for level in range(config.levels)]
        self.down = nn.ModuleList([nn.Conv2d(in_channels, widths[0], 4, 2, 1, bias=bias)])
        self.up = nn.ModuleList()  # from the innermost level outwards
        for level in range(1, config.levels):
            outer, inner, is_innermost = widths[level - 1], widths[level], level == innermost
            downsample = nn.Conv2d(outer, inner, 4, 2, 1, bias=bias)
            # The innermost map may be a single pixel, which cannot be normalised.
            self.down.append(
                nn.Sequential(nn.LeakyReLU(0.2), downsample, norm_layer("none" if is_innermost else config.norm, inner))
            )
            upsample = _upsampling(config, inner if is_innermost else 2 * inner, outer, 4, bias)
            dropout = nn.Dropout(0.5) if config.dropout and 4 <= level < innermost else nn.Identity()
            self.up.insert(0, nn.Sequential(nn.ReLU(), upsample, norm_layer(config.norm, outer), dropout))
        self.head = nn.Sequential(nn.ReLU(), _upsampling(config, 2 * widths[0], out_channels, 4, bias=True))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        for up, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = torch.cat([skip, up(x)], dim=1)
        return _to_image(self.head(x))


def _upsampling(
    config: GeneratorConfig, in_channels: int, out_channels: int, kernel: int, bias: bool
) -> nn.Conv2d | nn.ConvTranspose2d:
    if config.upsampling == "resize":
        return ResizeConv(in_channels, out_channels, bias)
    return nn.ConvTranspose2d(in_channels, out_channels, kernel, 2, 1, output_padding=kernel % 2, bias=bias)


def _to_image(x: Tensor) -> Tensor:
    return at_least_float32(x).tanh()  # in bf16, values near 1 are half a grey level apart
