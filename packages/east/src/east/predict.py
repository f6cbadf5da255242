"""A trained detector, ready for pictures."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.data.pixels import to_tensor
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.errors import require
from accelvision_common.inference.pictures import PictureInput, PictureList, PicturePredictor
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.tiling import Tiling, round_up
from accelvision_common.settings import to_dict
from accelvision_common.storage.outputs import Outputs
from east import results
from east.config import CELL, GRID, EvaluateArgs, PredictOptions
from east.detection import Detections, Maps
from east.drawing import draw_quads, rectify
from east.metrics import DetectionScorer
from east.model.spec import ModelSpec, StoredModel
from east.original.converter import EastConverter
from east.resize import PADDING

_REACH = 192  # pixels, about what the network needs to see of a line's end

Sizes = tuple[tuple[int, int], tuple[int, int]]
"""A picture's width and height, and the same once resized."""


class TextDetector(PicturePredictor[Detections]):
    """Finds text in pictures. Get one from `east.load`.

    `network` maps RGB (N, 3, H, W) in [0, 1], with sides that are multiples of 32, to (N, 7, H/4, W/4).
    """

    converter = EastConverter(StoredModel)
    options_type = PredictOptions
    output_patterns = results.PATTERNS
    spec: ModelSpec

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        return cls(model.network(), model.spec, options)

    def configure(self, options: PredictOptions) -> None:
        require(options.tile >= 4 * GRID, f"--tile must be at least {4 * GRID}, not {options.tile}.")
        self.options, self.spec = options, self.spec.overridden(options)
        # The tiles' maps are joined before they are decoded, so a line may cross any number of them.
        self.tiling = Tiling.of(options.tile, _REACH, align=GRID, reduction=CELL)

    def __call__(
        self,
        image: PictureInput | PictureList,
        *,
        size: int | None = None,
        scale: float | None = None,
        min_confidence: float | None = None,
    ) -> Any:
        """The `Detections` of a path, PIL image, array or tensor; or a list of them, for a list or a batch.

        The model's own resize rule and thresholds apply, but for those given here, which mean what the flags of
        `east predict` do.
        """
        return self.with_options(size=size, scale=scale, min_confidence=min_confidence).map_pictures(image)

    def crops(self, image: PictureInput, detections: Detections) -> list[Image.Image]:
        """Each detection cut out of the picture and rectified, as a text recogniser takes it."""
        picture = self.reader(image)
        return [rectify(picture, quad) for quad in detections.quads]

    def preprocess(self, item: Image.Image) -> Prepared[Sizes]:
        seen = self.spec.resize.resized(*item.size)
        canvas = Image.new("RGB", (round_up(seen[0], GRID), round_up(seen[1], GRID)), PADDING)
        canvas.paste(self.spec.resize.apply(item))
        return Prepared([{"picture": to_tensor(canvas)[None]}], (item.size, seen))

    def forward(self, batch: Batch) -> Tensor:
        output: Tensor = self.fast_network(batch["picture"] / 255)
        return output

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Sizes]) -> Detections:
        return self._maps(outputs, prepared).detections(self.spec.decode)

    def maps(self, pictures: Sequence[Image.Image]) -> list[Maps]:
        """The step before decoding, from which validation tries several thresholds."""
        prepared = [self.preprocess(picture) for picture in pictures]
        return list(map(self._maps, self.run(prepared), prepared))

    def _maps(self, outputs: Sequence[Tensor], prepared: Prepared[Sizes]) -> Maps:
        size, seen = prepared.context
        on_picture = outputs[0][0, :, : math.ceil(seen[1] / CELL), : math.ceil(seen[0] / CELL)]
        return Maps(on_picture.float().cpu().numpy(), size, seen, self.spec.shrink)

    def render(self, item: Image.Image, result: Detections) -> Image.Image:
        return draw_quads(item, result.quads)

    def write(self, item: Image.Image, result: Detections, sink: Sink) -> None:
        sink.image(results.OVERLAY, self.render(item, result), quality=90, subsampling=0)
        results.write_detections(item, result, sink)
        if self.options.crops:
            results.write_crops(item, result, sink)

    def summary_files(self) -> Sequence[str]:
        return [results.SUBMISSION] if self.options.zip else []

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        if self.options.zip:
            results.write_submission(sinks, folder, outputs)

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
                "maps": f"float32 (N, 7, H/{CELL}, W/{CELL}): logits of inside, side and end (0 head, 1 tail), then "
                "x and y from the cell's centre to that end's two corners, in input pixels",
                **to_dict(self.spec),
            },
        )


Predictor = TextDetector  # its name in 0.1
