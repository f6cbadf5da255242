"""The pipeline of RefineNet, which differs from the shared one only in its tiles."""

from accelvision_common.inference import Array, Backend, Tiling
from refinenet.predict import SegmentationPipeline


class RefineNetPipeline(SegmentationPipeline):
    def run_tiled(self, pixels: Array, tiling: Tiling, backend: Backend) -> Array:
        # `tiling` has half the side for a huge image. The full decoder needs so much memory that it gets a third.
        if self.spec.decoder.arch == "full" and tiling != self.tiling:
            tiling = Tiling.of(self.tiling.tile // 3, self.tiling.overlap, tiling.align, tiling.reduction)
        return super().run_tiled(pixels, tiling, backend)
