"""Reads the lines of a YOLO label file: boxes, rotated boxes, polygons or poses."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from accelvision_common.data.annotations.parsing import corners, load_label_text, numbers, points, reading
from accelvision_common.data.annotations.records import Annotation, Floats, Shape
from accelvision_common.media.images import BadSample

_OVERHANG = 0.5  # rotated boxes and keypoints may leave the image, but pixels must not pass for normalised values
_TRACKED = re.compile(r"(0?\.\d*[1-9]\d* \d+|1(\.0*)? ([2-9]|\d\d+))")  # a confidence and a track id
_POSE_HINT = "A pose needs `kpt_shape` in data.yaml"


@dataclass(frozen=True)
class Legend:
    """What the numbers in the label files mean."""

    names: Mapping[int, str]
    """The class names by index. It is empty if the classes have no names."""
    kpt_shape: tuple[int, int] | None = None
    """For poses: the number of keypoints, and the number of values for each (2 or 3)."""
    keypoint_names: tuple[str, ...] = ()

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.names[index] for index in sorted(self.names))


def _rows(path: Path) -> dict[int, list[str]]:
    lines = enumerate(load_label_text(path).split("\n"), 1)
    return {number: cells for number, line in lines if (cells := line.split("#")[0].split())}


def _trailing_fields(rows: Iterable[Sequence[str]]) -> int | None:
    """How many fields follow the coordinates on each line: a confidence, a track id, or both. None if that is unclear.

    A line that ends in `0.9 1` may end in a point at the bottom of the image, or in a confidence and the track id 1.
    """
    rows = [row for row in rows if len(row) > 4]
    if rows and all(len(row) % 2 == 0 for row in rows):
        return 1
    if not rows or not all(len(row) > 6 and len(row) % 2 and _TRACKED.fullmatch(" ".join(row[-2:])) for row in rows):
        return 0
    return 2 if any(row[-1] not in ("0", "1") for row in rows) else None


def survey_trailing_fields(files: Iterable[Path]) -> Counter[int | None]:
    """How many of the files have each number of trailing fields."""
    counts: Counter[int | None] = Counter()
    for file in files:
        with suppress(BadSample):
            if rows := _rows(file):
                counts[_trailing_fields(rows.values())] += 1
    return counts


def read_yolo(path: Path, legend: Legend, survey: Callable[[], Counter[int | None]] = Counter) -> Annotation:
    """`survey` describes the other label files. It is called only if this file's trailing fields are unclear."""
    rows, shapes = _rows(path), []
    # YOLOv5's rotated boxes are DOTA's: four corners in pixels, a name, and whether it is difficult.
    in_pixels = path.parent.name == "labelTxt" and all(len(cells) == 10 for cells in rows.values())
    trailing = 0 if in_pixels or legend.kpt_shape else _trailing_fields(rows.values())
    if trailing is None:
        if bool(survey()[0]) == bool(survey()[2]):
            raise BadSample(
                f"{path}: its lines may end in a point, or in a confidence and a track id. "
                "Write 1 as 1.0 if it is a coordinate, or remove those two fields"
            )
        trailing = 2 if survey()[2] else 0
    if trailing == 1 and len(rows) == 1 and survey()[1] == 1 and survey()[0]:  # more likely a line that was cut short
        trailing = 0
    for number, cells in rows.items():
        with reading(f"{path}, line {number}"):
            shapes.append(_dota(cells) if in_pixels else _shape(numbers(cells), legend, trailing))
    return Annotation(str(path), tuple(shapes), normalized=not (in_pixels and shapes))


def _dota(cells: Sequence[str]) -> Shape:
    return Shape(cells[8], "box", (points(cells[:8]),), attributes={"difficult": cells[9]})


def _shape(row: Floats, legend: Legend, trailing: int) -> Shape:
    index, values = row[0], row[1:]
    if index % 1 or index < 0 or (legend.names and int(index) not in legend.names):
        known = f"one of the {len(legend.names)} named classes" if legend.names else "a whole number from 0"
        raise ValueError(f"its class, {index:g}, is not {known}")
    shape = partial(Shape, legend.names.get(int(index), str(int(index))))
    count, each = legend.kpt_shape or (0, 3)
    if not count and (length := len(values) - trailing) >= 6:
        if length % 2:
            raise ValueError(f"its {length} coordinates are not pairs of x and y, and other lines have no confidence")
        if trailing and _is_pose(values):
            raise ValueError(_POSE_HINT)
        outline = _normalised(points(values[:length]), _POSE_HINT)
        (x, y), (next_x, next_y) = outline.T, np.roll(outline, -1, axis=0).T
        area = abs(float(x @ next_y - y @ next_x)) / 2  # Ultralytics draws small objects over large ones
        return _with_prediction(shape("polygon", (outline,), depth=area), values[length:])
    length = 4 + count * each
    if not length <= len(values) <= length + 2:
        needs = f"a box and {count} keypoints need {1 + length}" if count else "a box needs 5"
        raise ValueError(f"has {len(row)} numbers, and {needs}")
    x, y, width, height = _normalised(values[:4])
    box = corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    keypoints = values[4:length].reshape(count, each)
    if each == 2:  # a missing point is then (0, 0), or has negative coordinates
        keypoints = np.insert(keypoints, 2, 2 * (keypoints.any(axis=1) & (keypoints >= 0).all(axis=1)), axis=1)
    _normalised(keypoints[keypoints[:, 2] > 0, :2])
    found = shape("box", (box,), keypoints=keypoints if count else None, depth=float(width * height))
    return _with_prediction(found, values[length:])


def _with_prediction(shape: Shape, extra: Floats) -> Shape:
    """The lines of a prediction end in its confidence, its track id, or both."""
    has_track = len(extra) == 2 or (len(extra) == 1 and extra[0] % 1 == 0)
    has_score = len(extra) > has_track
    if (has_score and not 0 <= extra[0] <= 1) or (has_track and (extra[-1] % 1 or extra[-1] < 0)):
        raise ValueError(f"ends in {' '.join(f'{value:g}' for value in extra)}, which is not a confidence or track id")
    track_id = str(int(extra[-1])) if has_track else None
    return replace(shape, attributes={"score": float(extra[0])} if has_score else {}, track_id=track_id)


def _is_pose(values: Floats) -> bool:
    """Whether the values read as a box that is filled by keypoints of x, y and confidence."""
    keypoints = values[4 : len(values) - (len(values) - 4) % 3].reshape(-1, 3)
    offsets = (keypoints[keypoints[:, 2] >= 0.5, :2] - values[:2]) / np.maximum(values[2:4], 1e-9)
    return len(offsets) >= 4 and np.abs(offsets).max() <= 0.55 and np.ptp(offsets, axis=0).max() >= 0.6


def _normalised(values: Floats, hint: str = "") -> Floats:
    if (np.abs(values - 0.5) > 0.5 + _OVERHANG).any():
        raise ValueError(f"coordinates must be normalised to [0, 1]. {hint}".rstrip(". "))
    return values
