"""Recognising a data set's labels, which a command refuses to write over."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from accelvision_common.data import limits

_LABEL_FOLDER = re.compile(
    r"(.*[-_ ])?(masks?|labels?|ann(otations?|ots?)?|gt|ground[-_ ]?truth|landmarks|keypoints)([-_ ].*)?"
    r"|segmentation(class|object).*|gt(fine|coarse)|(train|val|test)annot",
    re.IGNORECASE,
)
_PICTURE_FOLDER = re.compile(r"(.*[-_ ])?(images?|imgs?)([-_ ].*)?|jpegimages|leftimg8bit", re.IGNORECASE)
_DOMAIN_FOLDER = re.compile(r"(train(ing)?|val(id|idation)?|test(ing)?)[-_ ]?[ab]", re.IGNORECASE)
_LABEL_DEPTH = 3  # as in gtFine/val/CITY/FILE
_ANNOTATION_KEYS = {"shapes", "annotations", "people", "instance_info"}  # LabelMe, COCO, OpenPose, MMPose
_YOLO_KEY = re.compile(rb"(?m)^(\xef\xbb\xbf)?(names|nc|kpt_shape)\s*:")


def is_label(path: Path, written_with: Sequence[Path]) -> bool:
    """Whether the file `path` belongs to a data set. `written_with` are the other results of the same input.

    People also call a folder of predictions `masks`. Where an input's other results are there too, it is one.
    """
    if is_annotation(path):
        return True
    if written_with and all(other.exists() for other in written_with):
        return False
    spellings = (
        Path(os.path.normpath(path.absolute())),
        path.parent.resolve() / path.name,
    )  # a linked folder has two names
    if any(_DOMAIN_FOLDER.fullmatch(spelling.parent.name) for spelling in spellings):
        return True
    folders = {folder for spelling in spellings for folder in spelling.parents[:_LABEL_DEPTH]}
    named = [folder for folder in folders if _LABEL_FOLDER.fullmatch(folder.name)]
    return any(written_with or _has_pictures_beside(folder) for folder in named)


def _has_pictures_beside(folder: Path) -> bool:
    return any(_PICTURE_FOLDER.fullmatch(entry.name) for entry in folder.parent.glob("*/"))


def is_annotation(path: Path) -> bool:
    """By its content: the JSON of a labelling tool, or YOLO's YAML."""
    suffix = path.suffix.lower()
    try:
        if suffix not in (".json", ".yaml", ".yml") or path.stat().st_size > limits.TEXT_BYTES:
            return False
        if suffix != ".json":
            return bool(_YOLO_KEY.search(path.read_bytes()))
        contents = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(contents, dict) and not _ANNOTATION_KEYS.isdisjoint(contents)
