"""The network of `best`, which maps a face's window to its landmarks, their uncertainty and a confidence."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.api import OnnxSpec
from accelvision_common.nn import Normalize, create_encoder, float32
from face3d.config import NetworkConfig
from face3d.geometry.landmarks import COUNT
from face3d.geometry.windows import WINDOW_TEMPLATE
from face3d.model import crop_onnx_spec
from face3d.spec import ModelSpec

STRIDE = 8
"""Pixels per cell of the heatmaps."""

_WIDTH = 128
_PRIOR_SPREAD = 0.15  # the deviation of the Gaussian prior on each landmark's position, as a fraction of the side
_INITIAL_ERROR = 0.03  # as a fraction of the side


class Votes(NamedTuple):
    """Each cell of a heatmap predicts a position for each landmark. Positions are pixels of the crop."""

    log_weights: Tensor
    """(B, 68, cells): the heatmaps."""
    positions: Tensor
    """(B, 68, 2, cells)."""
    landmarks: Tensor
    """(B, 68, 2): the weighted means of the positions."""
    errors: Tensor
    """(B, 68): the expected error of each landmark."""
    face_logits: Tensor
    """(B,)."""


class LandmarkNetwork(nn.Module):
    """Maps RGB crops (B, 3, size, size) in [0, 1] to (B, 68, 4).

    The four values are x, y and the expected error, all in pixels, and the probability that the crop shows a face.
    """

    cells: Tensor
    position_prior: Tensor

    def __init__(self, config: NetworkConfig, size: int) -> None:
        super().__init__()
        self.size = size
        self.normalize = Normalize.for_encoder(config.encoder) if config.normalize else nn.Identity()
        self.backbone, channels = create_encoder(config.encoder, levels=config.levels)
        self.laterals = nn.ModuleList(_block(count, kernel=1) for count in channels[1:])
        self.context = _block(_WIDTH, kernel=3, dilation=2)
        self.merge = _block(_WIDTH, kernel=3)
        self.head = nn.Conv2d(_WIDTH, 3 * COUNT, 1)
        self.error_head = nn.Conv2d(_WIDTH, COUNT, 1)
        self.face_head = nn.Linear(_WIDTH, 1)
        for layer in (self.head, self.error_head):
            nn.init.normal_(layer.weight, std=0.01)

        centres = torch.arange(size // STRIDE) * STRIDE + (STRIDE - 1) / 2
        cells = torch.stack(torch.meshgrid(centres, centres, indexing="xy")).flatten(1)
        template = size * torch.tensor(WINDOW_TEMPLATE[:, :2, None]).float() + (size - 1) / 2
        position_prior = -(cells - template).square().sum(dim=1) / (2 * (_PRIOR_SPREAD * size) ** 2)
        self.register_buffer("cells", cells, persistent=False)
        self.register_buffer("position_prior", position_prior, persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        votes = self.vote(crops)
        confidence = votes.face_logits.sigmoid()[:, None].expand_as(votes.errors)
        return torch.cat([votes.landmarks, torch.stack([votes.errors, confidence], dim=2)], dim=2)

    def vote(self, crops: Tensor) -> Votes:
        maps = self.backbone(self.normalize(crops))[1:]
        *finer, coarsest = (lateral(one) for lateral, one in zip(self.laterals, maps, strict=True))
        features = context = coarsest + self.context(coarsest)
        for level in reversed(finer):
            features = level + F.interpolate(features, scale_factor=2.0)
        features = self.merge(features)
        with float32(features.device):
            return self._read_out(features.float(), context.float())

    def _read_out(self, features: Tensor, context: Tensor) -> Votes:
        logits, offsets = self.head(features).contiguous().flatten(2).split([COUNT, 2 * COUNT], dim=1)
        log_weights = (logits + self.position_prior).log_softmax(dim=2)
        weights = log_weights.exp()
        positions = self.cells + STRIDE * offsets.unflatten(1, (COUNT, 2))
        # The inputs are detached, so that predicting the errors does not change the features.
        log_errors = (self.error_head(features.detach()).flatten(2) * weights.detach()).sum(dim=2)
        return Votes(
            log_weights=log_weights,
            positions=positions,
            landmarks=(weights[:, :, None] * positions).sum(dim=3),
            errors=_INITIAL_ERROR * self.size * log_errors.exp(),
            face_logits=self.face_head(context.mean(dim=(2, 3)))[:, 0],
        )


def _block(channels: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, _WIDTH, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True))


def build_network(spec: ModelSpec) -> LandmarkNetwork:
    assert spec.landmarks is not None
    return LandmarkNetwork(spec.network, spec.landmarks.size)


def onnx_spec(spec: ModelSpec) -> OnnxSpec:
    assert spec.landmarks is not None
    size = spec.landmarks.size
    metadata = {
        "crop": f"float32 NCHW, RGB, value / 255; {size} px square, with the face about where `template` is",
        "size": size,
        "template": (size * WINDOW_TEMPLATE[:, :2] + (size - 1) / 2).round(2).tolist(),
        "landmarks": "for each of the 68: x, y, the expected error (all in pixels), and the probability of a face",
    }
    return crop_onnx_spec(size, "landmarks", metadata)
