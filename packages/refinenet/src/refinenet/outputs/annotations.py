"""Predictions as COCO and LabelMe data sets, to be corrected in a labelling tool and trained on.

Each format gets a folder with copies of the images, which a tool or `train --data` takes as it is.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from accelvision_common.data.files import IMAGE_SUFFIXES
from accelvision_common.inference.sinks import Sink
from refinenet.segmentation.labels import Labels, is_background

if TYPE_CHECKING:
    from refinenet.outputs.polygons import Region

COCO_FILE, _COCO_IMAGES = "coco/annotations/instances_default.json", "coco/images/default"  # as CVAT imports them
LABELME_CLASSES = "labelme/labels.txt"
LABELME_PATTERN = "/labelme/{}.json"
_LABELME_VERSION = "5.0.1"  # of the file's layout; LabelMe warns about a file without one


@dataclass(frozen=True)
class CocoImage:
    """One image's share of the COCO file, without the ids that only the whole file can give."""

    image: dict[str, Any]
    annotations: str
    """A JSON list. As text, the polygons of a whole data set take a tenth of the memory."""


def write_labelme(regions: Sequence["Region"], size: tuple[int, int], labels: Labels, sink: Sink) -> None:
    """LabelMe has no holes: a later shape covers an earlier one. So background is a shape only inside another."""
    import shapely  # slow to import

    objects = shapely.STRtree([region.filled for region in regions if not is_background(labels.names[region.index])])
    shapes = [
        {
            "label": labels.names[region.index],
            "points": region.outline().tolist(),
            "group_id": None,
            "shape_type": "polygon",
            "flags": {},
        }
        for region in regions
        if len(objects.query(region.polygon.point_on_surface(), "within"))
    ]
    document: dict[str, Any] = {
        "version": _LABELME_VERSION,
        "flags": {},
        "shapes": shapes,
        "imagePath": _copy_image("labelme", sink).name,
        "imageData": None,
        "imageHeight": size[1],
        "imageWidth": size[0],
    }
    sink.text(LABELME_PATTERN, json.dumps(document) + "\n")


def coco_image(regions: Sequence["Region"], size: tuple[int, int], labels: Labels, sink: Sink) -> CocoImage:
    """COCO's annotations have no order, so each polygon leaves its own holes open. Background gets none."""
    annotations = []
    for region in regions:
        if not is_background(labels.names[region.index]):
            left, top, right, bottom = map(int, region.polygon.bounds)
            annotations.append(
                {
                    "category_id": region.index + 1,
                    "segmentation": [region.outline_with_holes().ravel().tolist()],
                    "area": region.polygon.area,
                    "bbox": [left, top, right - left, bottom - top],
                    "iscrowd": 0,
                }
            )
    name = _copy_image(_COCO_IMAGES, sink).relative_to(sink.root / _COCO_IMAGES).as_posix()
    return CocoImage({"file_name": name, "width": size[0], "height": size[1]}, json.dumps(annotations))


def write_coco(path: Path, images: Sequence[CocoImage], labels: Labels) -> None:
    """Ids count from 1, since some tools take the category 0 for no label."""
    ids = count(1)
    lists: dict[str, Iterable[dict[str, Any]]] = {
        "categories": ({"id": key, "name": name, "supercategory": ""} for key, name in enumerate(labels.names, 1)),
        "images": ({"id": key, **one.image} for key, one in enumerate(images, 1)),
        "annotations": (
            {"id": next(ids), "image_id": key, **annotation}
            for key, one in enumerate(images, 1)
            for annotation in json.loads(one.annotations)
        ),
    }
    with path.open("w", encoding="utf-8") as file:  # entry by entry, which `json.dump` cannot do from an iterator
        file.write('{"info": {}, "licenses": []')
        for name, entries in lists.items():
            file.write(f',\n"{name}": [')
            file.writelines(f"{',' if index else ''}\n{json.dumps(entry)}" for index, entry in enumerate(entries))
            file.write("]")
        file.write("}\n")


def _copy_image(folder: str, sink: Sink) -> Path:
    suffix = PurePosixPath(sink.source.name).suffix
    pattern = f"/{folder}/{{}}{suffix if suffix.lower() in IMAGE_SUFFIXES else '.png'}"  # a table's may have none
    with sink.file(pattern) as scratch:
        scratch.write_bytes(sink.source.content.read())
    return sink.path(pattern)
