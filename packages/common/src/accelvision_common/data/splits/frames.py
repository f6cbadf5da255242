"""Recognises the frames of videos among image files, by their numbering and by how alike neighbours look."""

import re
from collections import defaultdict
from collections.abc import Sequence
from posixpath import splitext

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.splits.groups import roboflow_original
from accelvision_common.data.splits.names import words_of
from accelvision_common.media.images import ImageFacts

_VIDEO_WORDS = {"frame", "frames", "video", "vid", "clip", "seq", "sequence"}
_VIDEO_WORDS |= {"avi", "mkv", "mov", "mp", "webm"}  # Roboflow keeps the suffix in the name; mp is the word in mp4
_NUMBERS = (re.compile(r"(.*frame[-_ ]?)(\d{1,15})(\D.*)?", re.IGNORECASE), re.compile(r"(.*?)(\d{1,15})(\D*)"))
_EARLIER_NUMBER = (re.compile(r"(.*?)(\d{1,15})(\D+\d+\D*)"),)  # as in 0012_cam2, whose last number is no frame
_TIMESTAMP = re.compile(r"\d{9,}|\d+\.\d+")  # after a frame number
_MIN_UNNAMED_FRAMES = 3
_MIN_FRAMES_TO_SHUFFLE = 10
_MAX_ORDERED_CHANGE = 0.8  # between neighbouring frames, as a fraction of the change between shuffled ones
_MAX_FIXED_CAMERA_CHANGE = 4.0  # grey levels
_MAX_RELATIVE_CHANGE = 0.5  # between neighbouring frames, as a fraction of the usual difference between two images
_MAX_STILL_CHANGE = 1.0  # grey levels, which is the noise of a still camera


def find_frames(paths: Sequence[str], facts: Sequence[ImageFacts]) -> tuple[list[str], NDArray[np.int64]]:
    """Each image's video (an empty string for a still image) and its frame number.

    Images of one folder and size whose names differ only in a number are a video if the names say so, as in
    frame_000012.png, or if neighbours look much more alike than other images do.
    """
    videos, numbers = [""] * len(paths), np.zeros(len(paths), np.int64)
    if not paths:
        return videos, numbers
    thumbnails = np.array([np.frombuffer(bytes.fromhex(one.thumbnail), np.uint8) for one in facts], np.float32)
    usual = _usual_change(thumbnails)
    folders, _, names = zip(*(path.rpartition("/") for path in paths), strict=True)
    stems = [roboflow_original(name) or splitext(name)[0] for name in names]

    for patterns in (_NUMBERS, _EARLIER_NUMBER):
        series: dict[tuple[str, tuple[int, int]], dict[int, int]] = defaultdict(dict)
        for row, stem in enumerate(stems):
            if not videos[row] and (match := next(filter(None, (one.fullmatch(stem) for one in patterns)), None)):
                name = f"{folders[row] or '.'}/{match[1]}#{_TIMESTAMP.sub('#', match[3] or '')}"
                series[name, facts[row].size][row] = int(match[2])
        for (name, _), frames in series.items():
            ordered = [row for _, row in sorted({number: row for row, number in reversed(frames.items())}.items())]
            if len(ordered) > 1 and (
                (patterns is _NUMBERS and _VIDEO_WORDS.intersection(words_of("/".join(name.split("/")[-2:]))))
                or _looks_like_video(thumbnails[ordered], usual)
            ):
                for row, number in frames.items():
                    videos[row], numbers[row] = name, number
    return videos, numbers


def _looks_like_video(thumbnails: NDArray[np.float32], usual: float) -> bool:
    """Whether consecutive thumbnails differ much less than `usual`, the difference between any two images.

    Still images of one kind, such as scanned forms beside street scenes, also look alike. But they differ more than a
    fixed camera's frames do, and their order makes no difference.
    """
    if len(thumbnails) < _MIN_UNNAMED_FRAMES:
        return False
    change = _median_change(thumbnails)
    return change < max(_MAX_RELATIVE_CHANGE * usual, _MAX_STILL_CHANGE) and (
        change < _MAX_FIXED_CAMERA_CHANGE
        or (len(thumbnails) < _MIN_FRAMES_TO_SHUFFLE and change < _MAX_RELATIVE_CHANGE**2 * usual)
        or change < _MAX_ORDERED_CHANGE * _usual_change(thumbnails)
    )


def _usual_change(thumbnails: NDArray[np.float32]) -> float:
    return _median_change(thumbnails[np.random.default_rng(0).permutation(len(thumbnails))])


def _median_change(thumbnails: NDArray[np.float32]) -> float:
    """The median difference between consecutive thumbnails, in grey levels."""
    return float(np.median(np.abs(np.diff(thumbnails, axis=0)).mean(axis=1))) if len(thumbnails) > 1 else 0.0
