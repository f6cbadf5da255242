"""ArcFace (Deng et al., 2019): the frozen recognition network of the identity loss, and the crop that it takes."""

from itertools import count
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from accelvision_common.data import Findings
from accelvision_common.errors import UserError, require
from accelvision_common.io import sha256
from accelvision_common.nn import float32
from accelvision_common.storage import plain_state_dict, read_pickle, read_tensors
from face3d.config import Config
from face3d.geometry.landmarks import FIVE

_SIDE = 112
_WIDTHS = (64, 128, 256, 512)
_TEMPLATE = ((38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041))


class IResNet(nn.Module):
    """Maps crops (B, 3, 112, 112) in [-1, 1] to features (B, 512). Its names are those of the published weights."""

    def __init__(self, depths: list[int]) -> None:
        super().__init__()
        self.conv1, self.bn1, self.prelu = _convolution(3, 64), nn.BatchNorm2d(64), nn.PReLU(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(
                _Block(in_channels, width, stride=2), *(_Block(width, width, stride=1) for _ in range(depth - 1))
            )
            for in_channels, width, depth in zip((64, *_WIDTHS[:-1]), _WIDTHS, depths, strict=True)
        )
        self.bn2 = nn.BatchNorm2d(512)
        self.fc, self.features = nn.Linear(512 * (_SIDE // 16) ** 2, 512), nn.BatchNorm1d(512)

    def forward(self, crops: Tensor) -> Tensor:
        maps = self.prelu(self.bn1(self.conv1(crops)))
        maps = self.bn2(self.layer4(self.layer3(self.layer2(self.layer1(maps)))))
        with float32(maps.device):  # a sum of 25,088 terms can overflow fp16
            features: Tensor = self.features(self.fc(maps.flatten(1).float()))
        return features

    def fold_norms(self) -> None:
        """Merge each BatchNorm that follows a convolution into it. Only a network that stays frozen can be folded."""
        pairs: list[tuple[nn.Module, str, str]] = [(self, "conv1", "bn1")]
        for block in (module for module in self.modules() if isinstance(module, _Block)):
            pairs += [(block, "conv1", "bn2"), (block, "conv2", "bn3")]
            pairs += [(block.downsample, "0", "1")] if block.downsample else []
        for parent, convolution, norm in pairs:
            setattr(parent, convolution, fuse_conv_bn_eval(getattr(parent, convolution), getattr(parent, norm)))
            setattr(parent, norm, nn.Identity())


class _Block(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(in_channels), _convolution(in_channels, width)
        self.bn2, self.prelu = nn.BatchNorm2d(width), nn.PReLU(width)
        self.conv2, self.bn3 = _convolution(width, width, stride), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(in_channels, width, 1, stride, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.prelu(self.bn2(self.conv1(self.bn1(maps))))
        result: Tensor = self.bn3(self.conv2(inner)) + self.downsample(maps)
        return result


def _convolution(in_channels: int, width: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, width, 3, stride, padding=1, bias=False)


class ArcFace(nn.Module):
    """Maps images (B, 3, H, W) in [0, 1] and their landmarks (B, 68, 2) to unit embeddings (B, 512)."""

    pairs: Tensor
    template: Tensor

    def __init__(self, network: IResNet) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)
        self.register_buffer("pairs", torch.tensor(FIVE), persistent=False)
        self.register_buffer("template", torch.tensor(_TEMPLATE), persistent=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read an IResNet, whose depth is inferred from the weights."""
        state = plain_state_dict(read_tensors(path)[0] if path.suffix == ".safetensors" else read_pickle(path), path)
        depths = [next(n for n in count(1) if f"layer{layer}.{n}.conv1.weight" not in state) for layer in (1, 2, 3, 4)]
        with torch.device("meta"):
            network = IResNet(depths)
        try:
            network.load_state_dict(state, assign=True)
        except RuntimeError:
            raise UserError(
                f"{path} does not hold an ArcFace IResNet. --arcface takes the backbone.pth of InsightFace's "
                "arcface_torch, such as that of ms1mv3_arcface_r50_fp16."
            ) from None
        return cls(network)

    def forward(self, images: Tensor, landmarks: Tensor) -> Tensor:
        with float32(images.device):
            crops = self.crop(images, self.similarity(landmarks.detach()))
        return F.normalize(self.network(2 * crops - 1), dim=1)

    def similarity(self, landmarks: Tensor) -> Tensor:
        """The least-squares rotation, scale and shift (B, 2, 3) from a face's five points to the template's."""
        source = landmarks[:, self.pairs].mean(dim=2)
        source_centre, target_centre = source.mean(dim=1), self.template.mean(dim=0)
        (x, y), (u, v) = (source - source_centre[:, None]).unbind(2), (self.template - target_centre).unbind(1)
        spread = (x * x + y * y).sum(dim=1).clamp(min=1e-12)
        cos, sin = (x * u + y * v).sum(dim=1) / spread, (x * v - y * u).sum(dim=1) / spread
        linear = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)
        fitted = torch.cat([linear, target_centre[:, None] - linear @ source_centre[:, :, None]], dim=2)
        singular = cos * cos + sin * sin < 1e-12
        return torch.where(singular[:, None, None], torch.eye(2, 3, device=fitted.device), fitted)

    @staticmethod
    def crop(images: Tensor, similarity: Tensor) -> Tensor:
        linear, shift = similarity[:, :, :2], similarity[:, None, :, 2]
        steps = torch.arange(_SIDE, device=images.device, dtype=images.dtype)
        targets = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2).view(1, -1, 2)
        # A similarity's inverse is its transpose over the square of its scale.
        x, y = ((targets - shift) @ linear / linear[:, :1].square().sum(dim=2, keepdim=True)).unbind(2)
        grid = torch.stack([x / (images.shape[3] - 1), y / (images.shape[2] - 1)], dim=2) * 2 - 1
        return F.grid_sample(images, grid.view(-1, _SIDE, _SIDE, 2), align_corners=True)


def check_weights(config: Config, findings: Findings) -> dict[str, str]:
    """The identity loss's line in the summary. Its weights change the maths, so they join the data's fingerprint."""
    if not config.loss.feat:
        return {"identity loss": "off: --loss.feat is 0"}
    if config.arcface is None:
        return {"identity loss": "off: it needs ArcFace weights, given with --arcface"}
    require(config.arcface.is_file(), f"The ArcFace weights {config.arcface} do not exist.")
    digest = sha256(config.arcface)
    findings.add_to_fingerprint(digest)
    return {"identity loss": f"on, with {config.arcface} (SHA-256 {digest[:12]})"}
