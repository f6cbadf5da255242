"""Which files `--formats` stands for."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from accelvision_common.inference.sinks import Sink
from accelvision_common.storage.outputs import Outputs
from refinenet.config import Format
from refinenet.data.grids import Grid
from refinenet.segmentation.labels import Labels
from refinenet.drawing import label_image
from refinenet.outputs import annotations
from refinenet.outputs.areas import AREAS_FILE, Areas, class_pixels, map_areas, write_areas
from refinenet.outputs.geotiff import Georeference
from refinenet.outputs.polygons import trace
from refinenet.outputs.probabilities import PROBABILITIES_PATTERN, write_probabilities
from refinenet.segmentation.views import Prediction

_PATTERNS: dict[Format, str] = {
    "mask": "{}.png",
    "overlay": "{}.overlay.jpg",
    "probabilities": PROBABILITIES_PATTERN,
    "labelme": annotations.LABELME_PATTERN,
}
_SUMMARIES: dict[Format, str] = {
    "areas": AREAS_FILE,
    "coco": annotations.COCO_FILE,
    "labelme": annotations.LABELME_CLASSES,
}
_GEOTIFF_PATTERN = "{}.mask.tif"  # NAME.tif would be the input, where the results go beside it


@dataclass(frozen=True)
class Writer:
    labels: Labels
    formats: Collection[Format]
    polygon_tolerance: float

    @property
    def patterns(self) -> tuple[str, ...]:
        return tuple(pattern for name, pattern in _PATTERNS.items() if name in self.formats)

    @property
    def summary_files(self) -> tuple[str, ...]:
        return tuple(file for name, file in _SUMMARIES.items() if name in self.formats)

    def write(self, prediction: Prediction, overlay: Image.Image | None, sink: Sink) -> None:
        classes, formats, labels = prediction.classes, self.formats, self.labels
        place = Georeference.of(sink.source.content) if "mask" in formats or "areas" in formats else None
        if "mask" in formats:
            mask = label_image(classes, labels)
            sink.image(_PATTERNS["mask"], mask)
            if place:
                with sink.file(_GEOTIFF_PATTERN) as scratch:
                    place.write(scratch, mask)
        if overlay is not None:
            sink.image(_PATTERNS["overlay"], overlay, quality=90)
        if "probabilities" in formats:
            with sink.file(PROBABILITIES_PATTERN) as scratch:
                write_probabilities(scratch, prediction.views, classes.shape)
        if "areas" in formats:
            on_map = None
            if place and (grid := Grid.of(sink.source.content)):
                on_map = map_areas(np.asarray(place.as_stored(Image.fromarray(classes))), labels.count, grid)
            pixels = class_pixels(classes, labels.count).tolist()
            sink.summary["areas"] = asdict(Areas(sink.source.name, pixels, on_map))
        if "coco" in formats or "labelme" in formats:
            regions, size = trace(classes, self.polygon_tolerance), (classes.shape[1], classes.shape[0])
            if "coco" in formats:
                sink.summary["coco"] = asdict(annotations.coco_image(regions, size, labels, sink))
            if "labelme" in formats:
                annotations.write_labelme(regions, size, labels, sink)

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        if "areas" in self.formats:
            with outputs.writing(folder / AREAS_FILE) as scratch:
                write_areas(scratch, (Areas(**sink.summary["areas"]) for sink in sinks), self.labels.names)
        if "coco" in self.formats:
            with outputs.writing(folder / annotations.COCO_FILE) as scratch:
                annotations.write_coco(
                    scratch, [annotations.CocoImage(**sink.summary["coco"]) for sink in sinks], self.labels
                )
        if "labelme" in self.formats:
            outputs.write_text(folder / annotations.LABELME_CLASSES, "".join(f"{name}\n" for name in self.labels.names))
