"""Predictions as COCO and LabelMe polygons, to be corrected in a labelling tool and trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely
from numpy.typing import NDArray

from accelvision_common.data.annotations import (
    COCO_FILE,
    LABELME_PATTERN,
    coco_annotation,
    coco_entry,
    write_coco,
    write_labelme,
)
from accelvision_common.inference import Sink
from accelvision_common.storage import Outputs
from refinenet.arguments import PredictOptions
from refinenet.outputs.polygons import Region, trace
from refinenet.segmentation.labels import is_background

_LABELME_CLASSES = "labelme/labels.txt"


class PolygonWriter:
    """Writes the formats coco and labelme, whichever of them the options have."""

    def __init__(self, names: Sequence[str], options: PredictOptions) -> None:
        self._names, self._tolerance = names, options.polygon_tolerance
        self._coco, self._labelme = "coco" in options.formats, "labelme" in options.formats
        self.patterns = [LABELME_PATTERN] * self._labelme
        self.summary_files = [COCO_FILE] * self._coco + [_LABELME_CLASSES] * self._labelme

    def write(self, classes: NDArray[Any], sink: Sink) -> None:
        regions, size = trace(classes, self._tolerance), (classes.shape[1], classes.shape[0])
        if self._coco:
            sink.summary["coco"] = coco_entry(sink, _coco_annotations(regions, self._names), size)
        if self._labelme:
            write_labelme(sink, _labelme_polygons(regions, self._names), size)

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        if self._coco:
            with outputs.writing(folder / COCO_FILE) as scratch:
                write_coco(scratch, [sink.summary["coco"] for sink in sinks], self._names)
        if self._labelme:
            outputs.write_text(folder / _LABELME_CLASSES, "".join(f"{name}\n" for name in self._names))


def _labelme_polygons(regions: Sequence[Region], names: Sequence[str]) -> list[tuple[str, Any]]:
    """LabelMe has no holes: a later shape covers an earlier one. So background is a shape only inside another."""
    objects = shapely.STRtree([region.filled for region in regions if not is_background(names[region.index])])
    return [
        (names[region.index], region.outline().tolist())
        for region in regions
        if len(objects.query(region.polygon.point_on_surface(), "within"))
    ]


def _coco_annotations(regions: Sequence[Region], names: Sequence[str]) -> list[dict[str, Any]]:
    """COCO's annotations have no order, so each polygon excludes its own holes. Background gets no annotation."""
    return [
        coco_annotation(one.index, one.outline_with_holes().ravel().tolist(), one.polygon.area, one.polygon.bounds)
        for one in regions
        if not is_background(names[one.index])
    ]
