"""Detections as PaddleOCR and LabelMe data sets, to be corrected in a labelling tool and trained on.

Each format gets a folder with copies of the images, which its tool or `train --data` can open directly.
"""

import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from accelvision_common.console import say
from accelvision_common.data.annotations import copy_image, write_labelme
from accelvision_common.inference import Sink
from accelvision_common.storage import Outputs
from east.data.formats import paddle
from east.geometry.detections import Detections

_SUMMARY_KEY = "paddleocr/Label.txt"
_NO_TRANSCRIPTION = "TEMPORARY"  # PPOCRLabel's transcription of a box that has not been read yet
# Surrogates stand for bytes that are not UTF-8.
_UNLISTABLE = re.compile(r"^\s|[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]")


def write_drafts(image: Image.Image, found: Detections, sink: Sink, formats: Sequence[str]) -> None:
    outlines = [np.rint(found.polygons[index]).astype(int).tolist() for index in found.order.argsort()]
    if "labelme" in formats:
        write_labelme(sink, [("text", points) for points in outlines], image.size, image)
    if "paddleocr" in formats:
        _add_to_paddle_list(image, outlines, sink)


def _add_to_paddle_list(image: Image.Image, outlines: list[list[list[int]]], sink: Sink) -> None:
    """Copy the image, and leave its path and its boxes in the sink's summary."""
    boxes = [{"transcription": _NO_TRANSCRIPTION, "points": points, "difficult": False} for points in outlines]
    subfolder = PurePosixPath(*map(_listable, sink.subfolder.parts))
    copy = copy_image(replace(sink, subfolder=subfolder, stem=_listable(sink.stem)), "paddleocr", image)
    sink.summary[_SUMMARY_KEY] = [copy.relative_to(sink.root).as_posix(), json.dumps(boxes)]


def write_paddle_lists(sinks: Sequence[Sink], root: Path, outputs: Outputs) -> None:
    """Write a list in each folder of images, since PPOCRLabel opens one folder and looks images up as FOLDER/NAME.

    When it closes, PPOCRLabel keeps only the checked images in Label.txt. It finds the other drafts in Cache.cach.
    """
    lines: dict[Path, list[str]] = defaultdict(list)
    for name, boxes in (sink.summary[_SUMMARY_KEY] for sink in sinks if _SUMMARY_KEY in sink.summary):
        image = root / name
        lines[image.parent].append(f"{image.parent.name}/{image.name}\t{boxes}\n")
    for folder, own in lines.items():
        outputs.write_text(folder / paddle.DRAFTS, "".join(own))
        if paddle.checked_names(folder):
            say(f"{folder / paddle.LABELS} holds checked labels, so it is kept. The drafts are in {paddle.DRAFTS}.")
        else:
            outputs.write_text(folder / paddle.LABELS, "".join(own))


def _listable(name: str) -> str:
    """The name, made safe for a line of UTF-8 text. A changed name gets a checksum, so that names stay unique."""
    plain = _UNLISTABLE.sub("_", name)
    return name if plain == name else f"{plain}-{zlib.crc32(os.fsencode(name)):08x}"
