"""The network of `best`: a face's window in; its landmarks, their uncertainty and a confidence out."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.nn.encoders import Normalize, create_encoder, pretraining_statistics
from accelvision_common.nn.precision import float32
from face3d.config import NetworkConfig
from face3d.geometry.landmarks import COUNT
from face3d.geometry.windows import UPRIGHT

STRIDE = 8
"""Pixels to a cell of the heatmaps."""

_WIDTH = 128
_USUAL_SPREAD = 0.15  # of the side: how far from its usual place a landmark is first looked for
_USUAL_ERROR = 0.03  # of the side


class Votes(NamedTuple):
    """Each cell of a heatmap says where it thinks each landmark is. Positions are pixels of the crop."""

    log_weights: Tensor
    """(B, 68, cells): the heatmaps."""
    positions: Tensor
    """(B, 68, 2, cells)."""
    landmarks: Tensor
    """(B, 68, 2): the weighted means of those."""
    errors: Tensor
    """(B, 68): how far off each is expected to be."""
    face_logits: Tensor
    """(B,)."""


class LandmarkNetwork(nn.Module):
    """Maps RGB crops (B, 3, size, size) in [0, 1] to (B, 68, 4).

    The four are x and y in pixels, the expected error in pixels, and the chance that the crop shows a face.
    """

    cells: Tensor
    usual_places: Tensor

    def __init__(self, config: NetworkConfig, size: int) -> None:
        super().__init__()
        self.size = size
        self.normalize = Normalize(*pretraining_statistics(config.encoder)) if config.normalize else nn.Identity()
        self.backbone, channels = create_encoder(config.encoder, pretrained=False, remedy="", levels=config.levels)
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
        usual = size * torch.tensor(UPRIGHT[:, :2, None]).float() + (size - 1) / 2
        usual_places = -(cells - usual).square().sum(dim=1) / (2 * (_USUAL_SPREAD * size) ** 2)
        self.register_buffer("cells", cells, persistent=False)
        self.register_buffer("usual_places", usual_places, persistent=False)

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
        log_weights = (logits + self.usual_places).log_softmax(dim=2)
        weights = log_weights.exp()
        positions = self.cells + STRIDE * offsets.unflatten(1, (COUNT, 2))
        # Judging its own errors must not change what the network looks for.
        log_errors = (self.error_head(features.detach()).flatten(2) * weights.detach()).sum(dim=2)
        return Votes(
            log_weights=log_weights,
            positions=positions,
            landmarks=(weights[:, :, None] * positions).sum(dim=3),
            errors=_USUAL_ERROR * self.size * log_errors.exp(),
            face_logits=self.face_head(context.mean(dim=(2, 3)))[:, 0],
        )

    def early_parameters(self, levels: int) -> set[str]:
        """The names of those that the encoder's first `levels` maps depend on, whatever its architecture."""
        if not levels:
            return set()
        parameters = dict(self.backbone.named_parameters(prefix="backbone"))
        with torch.enable_grad():
            probe = self.backbone.eval()(self.cells.new_zeros(1, 3, self.size, self.size))[levels - 1].sum()
        self.backbone.train(self.training)
        gradients = torch.autograd.grad(probe, list(parameters.values()), allow_unused=True)
        return {name for name, gradient in zip(parameters, gradients, strict=True) if gradient is not None}


def _block(channels: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, _WIDTH, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True))
