"""Detections as PaddleOCR and LabelMe data sets, to be corrected in a labelling tool and trained on.

Each format gets a folder with copies of the pictures, which its tool or `train --data` takes as it is.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from accelvision_common.inference.sinks import Sink
from accelvision_common.storage.outputs import Outputs
from east.detection import Detections

LABELME_PATTERN, PADDLE_LIST = "/labelme/{}.json", "paddleocr/Label.txt"

_LABELME_VERSION = "5.0.1"  # of the file's layout; LabelMe warns about a file without one
_UNREAD = "TEMPORARY"  # PPOCRLabel's transcription of a box that is yet to be read
_COPIED = (".jpg", ".jpeg", ".png")  # which both tools open


def write_labelme(picture: Image.Image, found: Detections, sink: Sink) -> None:
    shapes: list[dict[str, Any]] = [
        {"label": "text", "points": points, "group_id": None, "shape_type": "polygon", "flags": {}}
        for points in _outlines(found)
    ]
    document: dict[str, Any] = {
        "version": _LABELME_VERSION,
        "flags": {},
        "shapes": shapes,
        "imagePath": _copy_picture(picture, "labelme", sink).name,
        "imageData": None,
        "imageHeight": picture.height,
        "imageWidth": picture.width,
    }
    sink.text(LABELME_PATTERN, json.dumps(document) + "\n")


def add_to_paddle_list(picture: Image.Image, found: Detections, sink: Sink) -> None:
    """Its line is left in the sink's summary. As in PPOCRLabel, the path starts with the list's own folder."""
    boxes = [{"transcription": _UNREAD, "points": points, "difficult": False} for points in _outlines(found)]
    name = _copy_picture(picture, "paddleocr", sink).relative_to(sink.root).as_posix()
    sink.summary[PADDLE_LIST] = f"{name}\t{json.dumps(boxes)}\n"


def write_paddle_list(sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
    text = "".join(sink.summary.get(PADDLE_LIST, "") for sink in sinks)
    with outputs.writing(folder / PADDLE_LIST) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="surrogateescape")  # a file's name may not be UTF-8


def _outlines(found: Detections) -> list[list[list[int]]]:
    return [np.rint(found.polygons[index]).astype(int).tolist() for index in found.order.argsort()]


def _copy_picture(picture: Image.Image, folder: str, sink: Sink) -> Path:
    """The file itself where there is one that the tools open, and else the pixels."""
    path = sink.source.path
    if path is None or path.suffix.lower() not in _COPIED:
        sink.image(pattern := f"/{folder}/{{}}.png", picture)
    else:
        with sink.file(pattern := f"/{folder}/{{}}{path.suffix}") as scratch:
            scratch.write_bytes(sink.source.content.read())
    return sink.path(pattern)
