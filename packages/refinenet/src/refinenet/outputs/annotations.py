"""Predictions as COCO and LabelMe polygons, to be corrected in a labelling tool and trained on."""

from collections.abc import Sequence
from typing import Any

import shapely

from accelvision_common.data.annotations.formats.coco import coco_annotation
from refinenet.outputs.polygons import Region
from refinenet.segmentation.labels import is_background


def labelme_polygons(regions: Sequence[Region], names: Sequence[str]) -> list[tuple[str, Any]]:
    """LabelMe has no holes: a later shape covers an earlier one. So background is a shape only inside another."""
    objects = shapely.STRtree([region.filled for region in regions if not is_background(names[region.index])])
    return [
        (names[region.index], region.outline().tolist())
        for region in regions
        if len(objects.query(region.polygon.point_on_surface(), "within"))
    ]


def coco_annotations(regions: Sequence[Region], names: Sequence[str]) -> list[dict[str, Any]]:
    """COCO's annotations have no order, so each polygon excludes its own holes. Background gets no annotation."""
    return [
        coco_annotation(one.index, one.outline_with_holes().ravel().tolist(), one.polygon.area, one.polygon.bounds)
        for one in regions
        if not is_background(names[one.index])
    ]
