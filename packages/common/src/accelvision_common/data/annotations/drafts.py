"""Writes predicted labels with a copy of their image, so that a labelling tool or `train --data` can open both."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from PIL import Image

from accelvision_common.data.files import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from accelvision_common.inference.sinks import Sink

# CVAT imports this layout.
COCO_FILE, _WRITTEN_IMAGES = "coco/annotations/instances_default.json", "coco/images/default"

LABELME_PATTERN = "/labelme/{}.json"
"""The file that `write_labelme` makes, for `Writer.patterns`."""

_LABELME_VERSION = "5.0.1"  # of the file format; LabelMe warns about a file without one
_PORTABLE_SUFFIXES = (".jpg", ".jpeg", ".png")


def copy_image(sink: "Sink", folder: str, pixels: Image.Image | None = None) -> Path:
    """Copy the sink's input file into `folder`, within the output folder, and return the path of the copy.

    Pass the decoded image as `pixels` for a tool that opens only JPEG and PNG files. Any other input is then saved
    as a PNG of those pixels.
    """
    source = sink.source
    suffix = PurePosixPath(source.name).suffix
    if pixels is not None and (source.path is None or suffix.lower() not in _PORTABLE_SUFFIXES):
        sink.image(pattern := f"/{folder}/{{}}.png", pixels)
    else:
        # An image in a table may have a name without a suffix.
        with sink.file(pattern := f"/{folder}/{{}}{suffix if suffix.lower() in IMAGE_SUFFIXES else '.png'}") as scratch:
            scratch.write_bytes(source.content.read())
    return sink.path(pattern)


def coco_annotation(class_index: int, outline: list[Any], area: float, bounds: Sequence[float]) -> dict[str, Any]:
    """One polygon for `coco_entry`. `outline` is [x, y, x, y, ...], and `bounds` is (left, top, right, bottom)."""
    left, top, right, bottom = map(int, bounds)
    box = [left, top, right - left, bottom - top]
    return {"category_id": class_index + 1, "segmentation": [outline], "area": area, "bbox": box, "iscrowd": 0}


def coco_entry(sink: "Sink", annotations: Iterable[dict[str, Any]], size: tuple[int, int]) -> dict[str, Any]:
    """Copy the input image into the COCO folder, and return its part of the COCO file. `size` is (width, height).

    Keep the result in `sink.summary`, and pass those of all images to `write_coco` in `Writer.write_summary`.
    """
    name = copy_image(sink, _WRITTEN_IMAGES).relative_to(sink.root / _WRITTEN_IMAGES).as_posix()
    # As text, the polygons of a whole data set take a tenth of the memory.
    text = json.dumps(list(annotations))
    return {"image": {"file_name": name, "width": size[0], "height": size[1]}, "annotations": text}


def write_coco(path: Path, entries: Sequence[Mapping[str, Any]], class_names: Sequence[str]) -> None:
    """Write the results of `coco_entry` as one file. Ids start at 1, since some tools take category 0 for no label."""
    ids = count(1)
    sections: dict[str, Iterable[Mapping[str, Any]]] = {
        "categories": ({"id": key, "name": name, "supercategory": ""} for key, name in enumerate(class_names, 1)),
        "images": ({"id": key, **entry["image"]} for key, entry in enumerate(entries, 1)),
        "annotations": (
            {"id": next(ids), "image_id": key, **annotation}
            for key, entry in enumerate(entries, 1)
            for annotation in json.loads(entry["annotations"])
        ),
    }
    with path.open("w", encoding="utf-8") as file:  # row by row, because `json.dump` cannot take an iterator
        file.write('{"info": {}, "licenses": []')
        for name, rows in sections.items():
            file.write(f',\n"{name}": [')
            file.writelines(f"{',' if index else ''}\n{json.dumps(row)}" for index, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def write_labelme(
    sink: "Sink", polygons: Iterable[tuple[str, Any]], size: tuple[int, int], pixels: Image.Image | None = None
) -> None:
    """Write labelme/NAME.json, and copy the input image beside it.

    Each polygon is a label and a list of [x, y] lists. `size` is (width, height). `pixels` is as in `copy_image`.
    """
    document: dict[str, Any] = {
        "version": _LABELME_VERSION,
        "flags": {},
        "shapes": [
            {"label": label, "points": outline, "group_id": None, "shape_type": "polygon", "flags": {}}
            for label, outline in polygons
        ],
        "imagePath": copy_image(sink, "labelme", pixels).name,
        "imageData": None,
        "imageHeight": size[1],
        "imageWidth": size[0],
    }
    sink.text(LABELME_PATTERN, json.dumps(document) + "\n")
