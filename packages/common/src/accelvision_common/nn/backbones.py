"""timm's ResNets and DINOv2 without timm, for weights that are already stored.

Importing timm takes twice as long as importing torch, and longer than `predict` needs for a hundred small images.
These have timm's parameter names and give its results. Training, and every other encoder, use timm itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RESNETS = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}
"""The blocks of each stage, and whether they are bottlenecks."""
TRANSFORMERS = {
    "vit_small_patch14_dinov2": (384, 12),
    "vit_base_patch14_dinov2": (768, 12),
    "vit_large_patch14_dinov2": (1024, 24),
}
"""Width and depth."""

_PATCH, _PRETRAINED_GRID, _HEAD_WIDTH = 14, 37, 64

_weights_follow = ContextVar("weights_follow", default=False)


@contextmanager
def for_stored_weights() -> Iterator[None]:
    """The networks that are built within this are about to get all their weights from a file."""
    token = _weights_follow.set(True)
    try:
        yield
    finally:
        _weights_follow.reset(token)


def weights_follow() -> bool:
    return _weights_follow.get()


class ResNet(nn.Module):
    """Maps images to the outputs of its first `levels` stages, at strides 4, 8, 16 and 32."""

    def __init__(self, architecture: str, levels: int, in_channels: int) -> None:
        super().__init__()
        depths, bottleneck = RESNETS[architecture]
        self.conv1, self.bn1 = nn.Conv2d(in_channels, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.channels: list[int] = []
        source = 64
        for level, depth in enumerate(depths[:levels]):
            blocks = []
            for index in range(depth):
                blocks.append(ResidualBlock(source, 64 << level, 2 if level and not index else 1, bottleneck))
                source = blocks[-1].out_channels
            self.add_module(f"layer{level + 1}", nn.Sequential(*blocks))
            self.channels.append(source)

    def forward(self, images: Tensor) -> list[Tensor]:
        # Pooling commutes with the ReLU, which so has a quarter of the work.
        x, maps = F.max_pool2d(self.bn1(self.conv1(images)), 3, 2, 1).relu_(), []
        for level in range(len(self.channels)):
            maps.append(x := self.get_submodule(f"layer{level + 1}")(x))
        return maps


class ResidualBlock(nn.Module):
    def __init__(self, source: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            layers = [(source, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            layers = [(source, width, 3, stride), (width, width, 3, 1)]
        self.depth, self.out_channels = len(layers), layers[-1][1]
        for number, (before, after, kernel, step) in enumerate(layers, 1):
            self.add_module(f"conv{number}", nn.Conv2d(before, after, kernel, step, kernel // 2, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(after))
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or source != self.out_channels:
            projection = nn.Conv2d(source, self.out_channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(self.out_channels))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            y = (y.add_(self.downsample(x)) if number == self.depth else y).relu_()
        return y


class DINOv2(nn.Module):
    """The part of timm's `VisionTransformer` that `PatchFeatures` uses."""

    def __init__(self, architecture: str, in_channels: int) -> None:
        super().__init__()
        width, depth = TRANSFORMERS[architecture]
        self.embed_dim = width
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + _PRETRAINED_GRID**2, width))
        self.patch_embed = _PatchEmbedding(in_channels, width)
        self.blocks = nn.ModuleList(_TransformerBlock(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward_intermediates(
        self, images: Tensor, indices: Sequence[int], norm: bool, intermediates_only: bool
    ) -> list[Tensor]:
        """The normed patch tokens after these blocks, as maps (N, C, H / 14, W / 14)."""
        assert norm
        assert intermediates_only
        patches = self.patch_embed.proj(images)
        grid = patches.shape[2:]
        positions = self.pos_embed[:, 1:].mT.unflatten(2, (_PRETRAINED_GRID, _PRETRAINED_GRID))
        positions = F.interpolate(positions.float(), grid, mode="bicubic", antialias=True)
        first = (self.cls_token + self.pos_embed[:, :1]).expand(patches.shape[0], -1, -1)
        x, maps = torch.cat([first, (patches + positions).flatten(2).mT], dim=1), []
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in indices:
                maps.append(self.norm(x)[:, 1:].mT.unflatten(2, grid).contiguous())
        return maps


class _PatchEmbedding(nn.Module):
    patch_size = (_PATCH, _PATCH)

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(in_channels, width, _PATCH, _PATCH)


class _TransformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": nn.Parameter(torch.empty(width))}) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.attn["qkv"](self.norm1(x)).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = x + self.ls1["gamma"] * self.attn["proj"](attended)
        output: Tensor = x + self.ls2["gamma"] * self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(x))))
        return output
