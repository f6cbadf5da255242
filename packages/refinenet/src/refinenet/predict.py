"""A trained network, ready for images."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.errors import require
from accelvision_common.inference.image_pipeline import ImageList, PictureInput, PicturePredictor
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.tiling import Tiling
from accelvision_common.media.arrays import to_tensor
from accelvision_common.nn.encoders import Normalize
from accelvision_common.storage.outputs import Outputs
from refinenet.arguments import EvaluateArgs, PredictOptions
from refinenet.config import COARSEST_STRIDE, OUTPUT_STRIDE, TILE, validate_view
from refinenet.drawing import overlay
from refinenet.metrics import SegmentationScorer
from refinenet.spec import ModelSpec, StoredModel
from refinenet.original.converter import RefineNetConverter
from refinenet.outputs.writer import Writer
from refinenet.segmentation.views import Prediction, Views, decide, probability_strips

_REACH = 256  # pixels


class Segmenter(PicturePredictor[Prediction]):
    """Gives each pixel of an image a class. Get one from `refinenet.load`.

    `network` maps normalised images (N, C, H, W) to logits (N, classes, H / 4, W / 4).
    """

    converter = RefineNetConverter(StoredModel)
    options_type = PredictOptions
    spec: ModelSpec
    tiling: Tiling

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        return cls(model.network(), model.spec, options)

    def configure(self, options: PredictOptions) -> None:
        self.options, self.class_names, score = options, self.spec.labels.names, self.spec.score
        self._size = self.spec.size if options.size is None else options.size
        self._scales = score.scales if options.scales is None else options.scales
        self._flip, self._normalize = options.flip or score.flip, Normalize(self.spec.mean, self.spec.std)
        validate_view(self._size, self._scales, options.tile)
        self.tiling = Tiling.of(options.tile, _REACH, align=COARSEST_STRIDE, reduction=OUTPUT_STRIDE)
        require(options.formats, "--formats needs at least one format, such as mask.")
        require(0 <= options.polygon_tolerance < math.inf, "--polygon-tolerance is a number of pixels, from 0.")
        self._writer = Writer(self.spec.labels, options.formats, options.polygon_tolerance)
        self.output_patterns = self._writer.patterns

    def __call__(
        self,
        image: PictureInput | ImageList,
        *,
        size: int | None = None,
        scales: Sequence[float] | None = None,
        flip: bool = False,
        tile: int = TILE,
    ) -> Any:
        """The int64 classes (H, W) of a path, PIL image, array or tensor; or a list of them, for a list or a batch.

        The network sees the image with its shorter side at `size` pixels: by default as in training, and with 0
        as it is. Predictions are averaged over `scales` and, with `flip`, the mirror image. An image with more
        pixels than a square of side `tile` is taken in tiles.
        """
        segmenter = self.with_options(size=size, scales=None if scales is None else tuple(scales), flip=flip, tile=tile)
        return segmenter.map_images(image, lambda prediction: prediction.classes.astype(np.int64))

    def probabilities(
        self,
        image: PictureInput | ImageList,
        *,
        size: int | None = None,
        scales: Sequence[float] | None = None,
        flip: bool = False,
        tile: int = TILE,
    ) -> Any:
        """As a call, but giving each class's probability, as float32 (classes, H, W)."""
        scales = None if scales is None else tuple(scales)
        segmenter = self.with_options(size=size, scales=scales, flip=flip, tile=tile, formats=("probabilities",))
        return segmenter.map_images(image, _probabilities)

    def preprocess(self, item: Image.Image) -> Prepared[Views]:
        return self._prepare(to_tensor(item))

    def _prepare(self, image: Tensor) -> Prepared[Views]:
        views = Views.of(image, self._size, self._scales, self._flip)
        return Prepared([{"picture": view} for view in views.cut(image, self.spec.mean, self.tiling)], views)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.fast_network(self._normalize.to(self.device)(batch["picture"] / 255))
        return logits

    def run_tiled(self, image: Tensor, tiling: Tiling) -> Tensor:
        # The full decoder's weights and maps are so large that a huge image leaves no room even for halved tiles.
        if self.spec.decoder.arch == "full" and tiling != self.tiling:
            tiling = Tiling.of(self.tiling.tile // 3, _REACH, tiling.align, tiling.reduction)
        return super().run_tiled(image, tiling)

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Views]) -> Prediction:
        views = prepared.context.aligned(outputs)
        kept = [view.cpu() for view in views] if "probabilities" in self.options.formats else []
        return Prediction(decide(views, prepared.context.picture).cpu().numpy(), kept)

    def logits(self, images: Sequence[Tensor]) -> list[list[Tensor]]:
        """For each uint8 image (C, H, W), the logits (1, classes, h, w) of each scale and mirror image."""
        prepared = [self._prepare(image) for image in images]
        return [one.context.aligned(outputs) for one, outputs in zip(prepared, self.run(prepared), strict=True)]

    def render(self, item: Image.Image, result: Prediction) -> Image.Image:
        return overlay(item, result.classes, self.spec.labels, self.options.legend)

    def write(self, item: Image.Image, result: Prediction, sink: Sink) -> None:
        self._writer.write(result, self.render(item, result) if "overlay" in self.options.formats else None, sink)

    def write_frame(self, item: Image.Image, result: Prediction, sink: Sink) -> None:
        self._writer.write(result, None, sink)  # the video is its overlay

    def summary_files(self) -> Sequence[str]:
        return self._writer.summary_files

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        self._writer.write_summary(sinks, folder, outputs)

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Any, device: torch.device) -> SegmentationScorer:
        return SegmentationScorer(cls.for_command(model, args, device), samples.labels)

    def onnx_spec(self) -> OnnxSpec:
        channels, random = self.pixel_mapping.channels, torch.Generator().manual_seed(0)
        shapes = [(2, channels, 4 * COARSEST_STRIDE, 5 * COARSEST_STRIDE), (1, channels, 105, 75)]
        return OnnxSpec(
            examples=[{"picture": torch.randn(shape, generator=random)} for shape in shapes],
            free_axes={"picture": {0: "batch", 2: "height", 3: "width"}},
            outputs=["logits"],
            metadata={
                "picture": "float32 NCHW, RGB or `bands`, (value / 255 - mean) / std",
                "mean": self.spec.mean,
                "std": self.spec.std,
                "shorter_side": self.spec.size or None,
                "logits": "float32 NCHW at stride 4; resize bilinearly without aligning corners, then take the argmax",
                "classes": self.class_names,
            },
        )


def _probabilities(prediction: Prediction) -> NDArray[np.float32]:
    size = prediction.classes.shape
    whole = np.empty((prediction.views[0].shape[1], *size), np.float32)
    for rows, strip in probability_strips(prediction.views, size):
        whole[:, rows] = strip.numpy()
    return whole
