"""Recognises the frames of videos among image files, by their numbering and by how alike neighbours look."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.groups import roboflow_original
from accelvision_common.data.images import PictureFacts
from accelvision_common.data.splits import words_of

_VIDEO_WORDS = {
    "frame",
    "frames",
    "video",
    "vid",
    "clip",
    "seq",
    "sequence",
    "mp",
    "avi",
    "mov",
    "mkv",
    "webm",
}  # mp of mp4
_NUMBERS = (re.compile(r"(.*frame[-_ ]?)(\d{1,15})(\D.*)?", re.IGNORECASE), re.compile(r"(.*?)(\d{1,15})(\D*)"))
_MIN_UNNAMED_FRAMES = 3
_MAX_RELATIVE_CHANGE = 0.5  # between neighbouring frames, as a share of the usual difference between two images
_MAX_STILL_CHANGE = 1.0  # grey levels, which is the noise of a still camera


def find_frames(paths: Sequence[str], facts: Sequence[PictureFacts]) -> tuple[list[str], NDArray[np.int64]]:
    """Each image's video (an empty string for a still image) and its frame number.

    Images of one folder and size whose names differ only in a number are a video if the names say so, as in
    frame_000012.png, or if neighbours look much more alike than other images do.
    """
    series: dict[tuple[str, tuple[int, int]], list[int]] = defaultdict(list)
    videos, numbers = [""] * len(paths), np.zeros(len(paths), np.int64)
    for row, path in enumerate(map(PurePosixPath, paths)):
        stem = roboflow_original(path.name) or path.stem
        if match := next(filter(None, (pattern.fullmatch(stem) for pattern in _NUMBERS)), None):
            numbers[row] = int(match[2])
            series[f"{path.parent}/{match[1]}#{match[3] or ''}", facts[row].size].append(row)
    if not series:
        return videos, numbers

    thumbnails = np.array([list(bytes.fromhex(one.thumbnail)) for one in facts], np.float32)
    usual = _median_change(thumbnails[np.random.default_rng(0).permutation(len(paths))])
    limit = max(_MAX_RELATIVE_CHANGE * usual, _MAX_STILL_CHANGE)
    for (name, _), rows in series.items():
        ordered = np.array(rows)[np.unique(numbers[rows], return_index=True)[1]]
        is_named = _VIDEO_WORDS.intersection(words_of("/".join(name.split("/")[-2:])))
        if len(ordered) > 1 and (
            is_named or (len(ordered) >= _MIN_UNNAMED_FRAMES and _median_change(thumbnails[ordered]) < limit)
        ):
            for row in rows:
                videos[row] = name
    return videos, numbers


def _median_change(thumbnails: NDArray[np.float32]) -> float:
    """The median difference between consecutive thumbnails, in grey levels."""
    return float(np.median(np.abs(np.diff(thumbnails, axis=0)).mean(axis=1))) if len(thumbnails) > 1 else 0.0
