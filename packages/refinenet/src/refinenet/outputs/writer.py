"""Writes the files that `--formats` selects."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

from accelvision_common.api import ImageFile, Writer
from accelvision_common.inference import Sink
from accelvision_common.io import write_csv
from accelvision_common.media import TIFF_SIGNATURES, Frame
from accelvision_common.storage import Outputs
from refinenet.arguments import PredictOptions
from refinenet.config import Format
from refinenet.drawing import label_image
from refinenet.outputs.areas import AREAS_FILE, AREAS_HEADER, area_rows
from refinenet.outputs.probabilities import write_probabilities
from refinenet.segmentation.decoding import Prediction, count_pixels
from refinenet.segmentation.labels import Labels

_PATTERNS: dict[Format, str] = {"mask": "{}.png", "overlay": "{}.overlay.jpg", "probabilities": "{}.probabilities.npy"}
_GEOTIFF_PATTERN = "{}.mask.tif"  # NAME.tif would replace the input if both share a folder


class SegmentationWriter(Writer[Image.Image, Prediction]):
    """tifffile, shapely and scipy are slow to import, so each is imported only for the files that need it."""

    def __init__(
        self, labels: Labels, options: PredictOptions, render: Callable[[Image.Image, Prediction], Image.Image]
    ) -> None:
        self.labels, self.formats, self._render = labels, options.formats, render
        self.patterns = [pattern for name, pattern in _PATTERNS.items() if name in self.formats]
        self.summary_files = [AREAS_FILE] * ("areas" in self.formats)
        self._polygons = None
        if "coco" in self.formats or "labelme" in self.formats:
            from refinenet.outputs.annotations import PolygonWriter

            self._polygons = PolygonWriter(labels.names, options)
            self.patterns += self._polygons.patterns
            self.summary_files += self._polygons.summary_files

    def write(self, item: Image.Image, result: Prediction, sink: Sink) -> None:
        self.write_frame(item, result, sink)
        if "overlay" in self.formats:
            sink.image(_PATTERNS["overlay"], self._render(item, result), quality=90)

    def write_frame(self, item: Image.Image, result: Prediction, sink: Sink) -> None:
        """Write all formats but the overlay, which for a frame goes into the video."""
        classes, formats, labels = result.classes, self.formats, self.labels
        georeference = None
        if ("mask" in formats or "areas" in formats) and _is_tiff(sink.source.content):
            from refinenet.outputs.geotiff import Georeference

            georeference = Georeference.of(sink.source.content)
        if "mask" in formats:
            mask = label_image(classes, labels)
            sink.image(_PATTERNS["mask"], mask)
            if georeference:
                with sink.file(_GEOTIFF_PATTERN) as scratch:
                    georeference.write(scratch, mask)
        if "probabilities" in formats:
            with sink.file(_PATTERNS["probabilities"]) as scratch:
                write_probabilities(scratch, result)
        if "areas" in formats:
            on_map = georeference.map_areas(classes, labels.count) if georeference else None
            pixels = count_pixels(classes, labels.count).tolist()
            sink.summary["areas"] = {"image": sink.source.name, "pixels": pixels, "on_map": on_map}
        if self._polygons:
            self._polygons.write(classes, sink)

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        if "areas" in self.formats:
            rows = (row for sink in sinks for row in area_rows(**sink.summary["areas"], names=self.labels.names))
            with outputs.writing(folder / AREAS_FILE) as scratch:
                write_csv(scratch, AREAS_HEADER, rows)
        if self._polygons:
            self._polygons.write_summary(sinks, folder, outputs)


def _is_tiff(image: ImageFile) -> bool:
    if isinstance(image, Frame):
        return False
    with image.source.open("rb") if isinstance(image.source, Path) else io.BytesIO(image.read()) as file:
        return file.read(4).startswith(TIFF_SIGNATURES)
