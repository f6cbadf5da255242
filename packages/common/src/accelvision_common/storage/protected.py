"""Recognises a data set's labels, which a command refuses to overwrite."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from accelvision_common.io import limits

_LABEL_FOLDER = re.compile(
    r"(.*[-_ ])?(masks?|labels?|ann(otations?|ots?)?|gt(fine|coarse)?|ground[-_ ]?truth|landmarks|keypoints"
    r"|segmentation(class|object)\w*|(train|val|test)(annot|[ab]))([-_ ].*)?",
    re.IGNORECASE,
)
_LABEL_DEPTH = 3  # as in gtFine/val/CITY/FILE
_ANNOTATION_KEYS = {"shapes", "annotations", "people", "instance_info"}  # LabelMe, COCO, OpenPose, MMPose
_YOLO_KEY = re.compile(rb"(?m)^(\xef\xbb\xbf)?(names|nc|kpt_shape)\s*:")


def is_label(path: Path, written_with: Sequence[Path]) -> bool:
    """Whether a file that no manifest lists belongs to a data set. `written_with` are the input's other results.

    A mask is known only by the name of its folder, unless the other results show that it is an earlier prediction.
    """
    if is_annotation(path):
        return True
    if written_with and all(other.exists() for other in written_with):
        return False
    # A linked folder has two names.
    folders = (*Path(os.path.normpath(path.absolute())).parents[:_LABEL_DEPTH], path.parent.resolve())
    return any(_LABEL_FOLDER.fullmatch(folder.name) for folder in folders)


def is_annotation(path: Path) -> bool:
    """Whether a file's content is a labelling tool's JSON or YOLO's YAML."""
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
