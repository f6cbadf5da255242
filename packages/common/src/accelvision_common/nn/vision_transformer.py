"""Plain vision transformers as encoders, at any image size."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DINOV2 = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
"""Meta's repositories on the Hub, and timm's names for their architectures."""

_RENAMED = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


def from_transformers_layout(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename DINOv2's weights from the transformers library's names to timm's. timm's names are left unchanged."""
    converted = {}
    for name, value in weights.items():
        if name == "embeddings.mask_token" or re.search(r"\.attention\.attention\.(key|value)\.", name):
            continue
        if ".attention.attention.query." in name:
            value = torch.cat([weights[name.replace("query", part)] for part in ("query", "key", "value")])
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        converted[name] = value
    return converted


class PatchFeatures(nn.Module):
    """Maps images (N, 3, H, W) to the normalised patch tokens after `count` evenly spaced blocks, the last included.

    Each is a map (N, C, H / stride, W / stride), with its sides rounded up. The image is resized so that a patch
    covers `stride` of its pixels, whatever the transformer's own patch size.
    """

    def __init__(self, transformer: Any, stride: int, count: int) -> None:
        super().__init__()
        depth = len(transformer.blocks)
        self.transformer, self.stride, self.channels = transformer, stride, int(transformer.embed_dim)
        self.count = count
        self._blocks = [max(depth * (index + 1) // count - 1, 0) for index in range(count)]
        self._patch: int = transformer.patch_embed.patch_size[0]

    def forward(self, images: Tensor) -> list[Tensor]:
        rows, columns = ((side + self.stride - 1) // self.stride for side in images.shape[-2:])
        padding = (0, columns * self.stride - images.shape[-1], 0, rows * self.stride - images.shape[-2])
        x = F.pad(images, padding)
        if self.stride >= 2 * self._patch:  # bilinear resizing alone would skip pixels
            x = F.avg_pool2d(x, 2)
        x = F.interpolate(x, (rows * self._patch, columns * self._patch), mode="bilinear")
        distinct = sorted(set(self._blocks))
        maps = self.transformer.forward_intermediates(x, indices=distinct, norm=True, intermediates_only=True)
        return [maps[distinct.index(block)] for block in self._blocks]


class FeaturePyramid(nn.Module):
    """Resizes a transformer's feature maps to `strides`, like a CNN's. The earliest block gives the finest map."""

    def __init__(self, transformer: Any, strides: Sequence[int]) -> None:
        super().__init__()
        self.patches, self._strides = PatchFeatures(transformer, stride=16, count=len(strides)), tuple(strides)

    def forward(self, images: Tensor) -> list[Tensor]:
        pairs = zip(self.patches(images), self._strides, strict=True)
        return [to_stride(features, self.patches.stride, stride, images.shape[-2:]) for features, stride in pairs]


def to_stride(features: Tensor, source: int, target: int, size: Sequence[int]) -> Tensor:
    """Convert a feature map of an image of `size` from stride `source` to stride `target`.

    The map is scaled and cropped. Stretching it to fit would shift it by an amount that depends on the image size.
    """
    rows, columns = ((side + target - 1) // target for side in size)
    if target > source:
        features = F.pad(features, (0, target // source - 1, 0, target // source - 1), mode="replicate")
        features = F.avg_pool2d(features, target // source)
    elif target < source:
        features = F.interpolate(features, scale_factor=float(source // target), mode="bilinear")
    return F.pad(features, (0, columns - features.shape[-1], 0, rows - features.shape[-2]))
