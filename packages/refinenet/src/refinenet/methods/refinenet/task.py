"""Training RefineNet."""

from pathlib import Path

from torch import nn

from accelvision_common.errors import require
from refinenet.methods.refinenet.encoders import build_encoder
from refinenet.spec import ModelSpec
from refinenet.task import SegmentationTask


class RefineNetTask(SegmentationTask):
    def pretrained_encoder(self) -> nn.Module:
        return build_encoder(self.config.encoder, self.spec.pixel_mapping.channels)[0]

    def check_parent(self, parent: ModelSpec, path: Path) -> None:
        """Pooling changes neither the names nor the shapes of the weights, but they only work with their own."""
        ours, theirs = self.spec.decoder, parent.decoder
        require(
            theirs.arch != ours.arch or theirs.arch == "compact" or theirs.pool_at_stride_4 == ours.pool_at_stride_4,
            f"{path} was trained with other pooling. Pass --decoder.pool-at-stride-4 {theirs.pool_at_stride_4}.",
        )
