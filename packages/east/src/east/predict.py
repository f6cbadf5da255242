"""A trained detector, ready for images."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.config.serialization import to_dict
from accelvision_common.console import say
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.errors import require
from accelvision_common.inference.image_pipeline import ImageList, PictureInput, PicturePredictor
from accelvision_common.inference.predictor import FrameRecord, OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Inputs, find_images_and_clips
from accelvision_common.inference.tiling import Tiling, round_up
from accelvision_common.media.arrays import to_tensor
from accelvision_common.storage.outputs import Outputs
from east import pdf, results
from east.arguments import EvaluateArgs, PredictOptions
from east.config import CELL, GRID, TextShape
from east.drawing import draw_outlines, rectify
from east.geometry.detections import Detections, Maps
from east.geometry.resize import PADDING, coarser, finer
from east.methods.kernel import labels as kernel_labels
from east.methods.kernel.decoding import KernelMaps
from east.methods.kernel.pyramid import Level, fuse
from east.original.converter import EastConverter
from east.scorer import DetectionScorer
from east.spec import ModelSpec, StoredModel

_REACH = 192  # pixels, about what the network needs to see of a line's end
_SUITED = (0.55, 2.0)  # heights of text that a pyramid's first and last level cope with, as shares of the favoured one
_MAPS = {
    "ends": f"float32 (N, 7, H/{CELL}, W/{CELL}): logits of inside, side and end (0 head, 1 tail), then x and y from "
    "the cell's centre to that end's two corners, in input pixels",
    "kernel": f"float32 (N, 3, H/{kernel_labels.CELL}, W/{kernel_labels.CELL}): logits of kernel and text, then "
    f"log2 of the text's height over {kernel_labels.UNIT_HEIGHT:g} input pixels. Grow each kernel by "
    "`shrink` of that height",
}

Views = tuple[Image.Image, list[tuple[int, int]]]
"""An image, and the sizes at which the network sees it."""


class TextDetector(PicturePredictor[Detections]):
    """Finds text in images. Get one from `east.load`.

    `network` maps RGB (N, 3, H, W) in [0, 1], with sides that are multiples of 32, to (N, 7, H/4, W/4) or, with
    a kernel head, to (N, 3, H/2, W/2).
    """

    converter = EastConverter(StoredModel)
    options_type = PredictOptions
    clip_patterns = (results.CLIP_RECORD,)
    spec: ModelSpec

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        return cls(model.network(), model.spec, options)

    def configure(self, options: PredictOptions) -> None:
        require(options.tile >= 4 * GRID, f"--tile must be at least {4 * GRID}, not {options.tile}.")
        require(options.dpi > 0, f"--dpi must be above 0, not {options.dpi}.")
        require(options.formats, "--formats needs at least one format.")
        require("icdar" in options.formats or not options.zip, "--zip packs the icdar files. Add icdar to --formats.")
        self.options, self.spec = options, self.spec.overridden(options)
        self._writer = results.ResultWriter(options)
        self.output_patterns = self._writer.patterns
        # The tiles' maps are joined before they are decoded, so a line may cross any number of them.
        cell = kernel_labels.CELL if self.spec.head == "kernel" else CELL
        self.tiling = Tiling.of(options.tile, _REACH, align=GRID, reduction=cell)

    def __call__(
        self,
        image: PictureInput | ImageList,
        *,
        size: int | None = None,
        scale: float | None = None,
        min_confidence: float | None = None,
        shape: TextShape | None = None,
    ) -> Any:
        """The `Detections` of a path, PIL image, array or tensor; or a list of them, for a list or a batch.

        The model's own resize rule and thresholds apply, but for those given here, which mean what the flags of
        `east predict` do.
        """
        return self.with_options(size=size, scale=scale, min_confidence=min_confidence, shape=shape).map_images(image)

    def crops(self, image: PictureInput, detections: Detections) -> list[Image.Image]:
        """Each detection cut out of the image and straightened, as a text recogniser takes it."""
        picture = self.reader(image)
        return [rectify(picture, polygon) for polygon in detections.polygons]

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        return pdf.with_pdf_pages(find_images_and_clips(path, output, columns, also={pdf.SUFFIX}), self.options.dpi)

    def preprocess(self, item: Image.Image) -> Prepared[Views]:
        return self._prepare(item, self.spec.resize.levels(*item.size))

    def _prepare(self, image: Image.Image, sizes: list[tuple[int, int]]) -> Prepared[Views]:
        inputs = []
        for width, height in sizes:
            canvas = Image.new("RGB", (round_up(width, GRID), round_up(height, GRID)), PADDING)
            canvas.paste(image.resize((width, height), self.spec.resize.filter))
            inputs.append({"picture": to_tensor(canvas)[None]})
        return Prepared(inputs, (image, sizes))

    def forward(self, batch: Batch) -> Tensor:
        output: Tensor = self.fast_network(batch["picture"] / 255)
        return output

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Views]) -> Detections:
        return self._maps(outputs, prepared).detections(self.spec.decode)

    def maps(self, images: Sequence[Image.Image]) -> list[Maps | KernelMaps]:
        """The step before decoding, from which validation tries several thresholds."""
        prepared = [self.preprocess(image) for image in images]
        return list(map(self._maps, self.run(prepared), prepared))

    def _maps(self, outputs: Sequence[Tensor], prepared: Prepared[Views]) -> Maps | KernelMaps:
        image, sizes = prepared.context
        if self.spec.head == "kernel":
            levels = [Level(output[0], size) for output, size in zip(outputs, sizes, strict=True)]
            if self.spec.resize.mode == "pyramid":
                levels = self._fitted_to_text(levels, image)
            scores, heights = (maps.cpu().numpy() for maps in fuse(levels, self.spec.resize.text_height))
            return KernelMaps(scores, heights, image.size, levels[0].seen, self.spec.shrink)
        [seen] = sizes
        on_image = outputs[0][0, :, : math.ceil(seen[1] / CELL), : math.ceil(seen[0] / CELL)]
        return Maps(on_image.float().cpu().numpy(), image.size, seen, self.spec.shrink)

    def _fitted_to_text(self, levels: list[Level], image: Image.Image) -> list[Level]:
        """The pyramid, with further levels for as long as the text at either end of it is too small or too large."""
        smallest, largest = (share * self.spec.resize.text_height for share in _SUITED)

        def level(size: tuple[int, int]) -> Level:
            return Level(self.run([self._prepare(image, [size])])[0][0][0], size)

        while (levels[0].typical_height() or smallest) < smallest and (size := finer(levels[0].seen, image.size)):
            levels = [level(size), *levels]
        while (levels[-1].typical_height() or largest) > largest and (size := coarser(levels[-1].seen)):
            levels = [*levels, level(size)]
        return levels

    def render(self, item: Image.Image, result: Detections) -> Image.Image:
        return draw_outlines(item, result.polygons)

    def write(self, item: Image.Image, result: Detections, sink: Sink) -> None:
        self._writer.write_image(item, result, sink)

    def write_frame(self, item: Image.Image, result: Detections, sink: Sink) -> dict[str, Any]:
        return self._writer.write_frame(item, result, sink)

    def write_clip(self, frames: Iterable[FrameRecord], sink: Sink) -> None:
        self._writer.write_clip(frames, sink)

    def summary_files(self) -> Sequence[str]:
        return self._writer.summary_files

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        self._writer.write_summary(sinks, folder, outputs)

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Samples, device: torch.device) -> DetectionScorer:
        say("precision, recall and f follow the ICDAR 2015 protocol; original_* are AdvancedEAST's own measure.")
        return DetectionScorer(cls.for_command(model, args, device))

    def onnx_spec(self) -> OnnxSpec:
        random, shapes = torch.Generator().manual_seed(0), [(2, 3, 2 * GRID, 3 * GRID), (1, 3, 4 * GRID, 2 * GRID)]
        return OnnxSpec(
            examples=[{"picture": torch.rand(shape, generator=random)} for shape in shapes],
            free_axes={"picture": {0: "batch", 2: "height", 3: "width"}},
            outputs=["maps"],
            metadata={
                "picture": "float32 NCHW, RGB, value / 255; resized by `resize`, then padded to the right and below",
                "side_multiple": GRID,
                "padding": PADDING,
                "maps": _MAPS[self.spec.head],
                **to_dict(self.spec),
            },
        )
