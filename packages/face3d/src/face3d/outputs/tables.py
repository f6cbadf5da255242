"""Head pose and expressions as CSV, with ARKit's names for the blend shapes that it has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from accelvision_common.io.spreadsheet import write_csv
from face3d.face import Face, HeadPose, is_bad_fit
from face3d.morphable.face_model import FaceModel

FACES = "faces.csv"

Row = list[float]

# ARKit has one of each of these, where ICT-FaceKit has a left and a right half.
_WHOLE = ("browInnerUp", "cheekPuff")
_SIDES = {"L": "Left", "R": "Right"}  # in both, the person's own


def face_row(face: Face) -> Row:
    return measures(face.confidence, face.fit_error, face.pose, face.expressions)


def measures(confidence: float, fit_error: float, pose: HeadPose, expressions: dict[str, float]) -> Row:
    """The values of `columns`."""
    parts = defaultdict(list)
    for name, weight in expressions.items():
        parts[arkit_name(name)].append(weight)
    numbers = [round(confidence, 4), round(fit_error, 2), int(is_bad_fit(fit_error))]
    return [*numbers, *(round(degrees, 2) for degrees in pose), *(round(fmean(part), 4) for part in parts.values())]


def columns(model: FaceModel) -> list[str]:
    return [
        "confidence",
        "fit_error",
        "bad_fit",
        *HeadPose._fields,
        *dict.fromkeys(map(arkit_name, model.expression_names)),
    ]


def arkit_name(name: str) -> str:
    """eyeBlinkLeft for eyeBlink_L. A name without such an ending stays."""
    stem, _, side = name.rpartition("_")
    if side not in _SIDES or not stem:
        return name
    return stem if stem in _WHOLE else stem + _SIDES[side]


def write_faces(path: Path, photos: Iterable[tuple[str, Sequence[Row]]], model: FaceModel) -> None:
    rows = ([name, number, *row] for name, faces in photos for number, row in enumerate(faces))
    write_csv(path, ["photo", "face", *columns(model)], rows)
