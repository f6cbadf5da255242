"""Detections as PaddleOCR and LabelMe data sets, to be corrected in a labelling tool and trained on.

Each format gets a folder with copies of the images, which its tool or `train --data` takes as it is.
"""

import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from accelvision_common.console import say
from accelvision_common.inference.sinks import Sink
from accelvision_common.storage.outputs import Outputs
from east.geometry.detections import Detections

LABELME_PATTERN, PADDLE_LIST = "/labelme/{}.json", "paddleocr/Label.txt"

_LABELME_VERSION = "5.0.1"  # of the file's layout; LabelMe warns about a file without one
_UNREAD = "TEMPORARY"  # PPOCRLabel's transcription of a box that is yet to be read
_COPIED = (".jpg", ".jpeg", ".png")  # which both tools open
_UNLISTABLE = re.compile(
    r"^\s|[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]"
)  # surrogates stand for bytes that are not UTF-8


def write_labelme(image: Image.Image, found: Detections, sink: Sink) -> None:
    shapes: list[dict[str, Any]] = [
        {"label": "text", "points": points, "group_id": None, "shape_type": "polygon", "flags": {}}
        for points in _outlines(found)
    ]
    document: dict[str, Any] = {
        "version": _LABELME_VERSION,
        "flags": {},
        "shapes": shapes,
        "imagePath": _copy_image(image, "labelme", sink).name,
        "imageData": None,
        "imageHeight": image.height,
        "imageWidth": image.width,
    }
    sink.text(LABELME_PATTERN, json.dumps(document) + "\n")


def add_to_paddle_list(image: Image.Image, found: Detections, sink: Sink) -> None:
    """Copy the image, and leave its path and its boxes in the sink's summary."""
    boxes = [{"transcription": _UNREAD, "points": points, "difficult": False} for points in _outlines(found)]
    subfolder = PurePosixPath(*map(_listable, sink.subfolder.parts))
    copy = _copy_image(image, "paddleocr", replace(sink, subfolder=subfolder, stem=_listable(sink.stem)))
    sink.summary[PADDLE_LIST] = [copy.relative_to(sink.root).as_posix(), json.dumps(boxes)]


def write_paddle_lists(sinks: Sequence[Sink], root: Path, outputs: Outputs) -> None:
    """Write a list in each folder of images, since PPOCRLabel opens one folder and looks images up as FOLDER/NAME.

    When it closes, PPOCRLabel keeps only the checked images in Label.txt. It finds the other drafts in Cache.cach.
    """
    from east.data.formats import paddle  # the readers are slow to import, and only this format needs one

    lines: dict[Path, list[str]] = defaultdict(list)
    for name, boxes in (sink.summary[PADDLE_LIST] for sink in sinks if PADDLE_LIST in sink.summary):
        image = root / name
        lines[image.parent].append(f"{image.parent.name}/{image.name}\t{boxes}\n")
    for folder, drafts in lines.items():
        outputs.write_text(folder / paddle.DRAFTS, "".join(drafts))
        if paddle.checked_names(folder):
            say(f"{folder / paddle.LABELS} holds checked labels, so it is kept. The drafts are in {paddle.DRAFTS}.")
        else:
            outputs.write_text(folder / paddle.LABELS, "".join(drafts))


def _listable(name: str) -> str:
    """A name that a line of UTF-8 text can hold. One that has to change gets a checksum, which keeps names apart."""
    plain = _UNLISTABLE.sub("_", name)
    return name if plain == name else f"{plain}-{zlib.crc32(os.fsencode(name)):08x}"


def _outlines(found: Detections) -> list[list[list[int]]]:
    return [np.rint(found.polygons[index]).astype(int).tolist() for index in found.order.argsort()]


def _copy_image(image: Image.Image, folder: str, sink: Sink) -> Path:
    """The file itself where there is one that the tools open, and else the pixels."""
    path = sink.source.path
    if path is None or path.suffix.lower() not in _COPIED:
        sink.image(pattern := f"/{folder}/{{}}.png", image)
    else:
        with sink.file(pattern := f"/{folder}/{{}}{path.suffix}") as scratch:
            scratch.write_bytes(sink.source.content.read())
    return sink.path(pattern)
