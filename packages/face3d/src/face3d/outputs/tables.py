"""The columns of the CSV files: head pose and expressions, with ARKit's names for the blend shapes."""

from collections import defaultdict
from statistics import fmean

from face3d.face import HeadPose, is_bad_fit
from face3d.morphable.face_model import FaceModel

Row = list[float]

# ARKit has one of each of these, where ICT-FaceKit has a left and a right half.
_UNSIDED = ("browInnerUp", "cheekPuff")
_SIDES = {"L": "Left", "R": "Right"}  # both conventions mean the person's own sides


def table_row(confidence: float, fit_error: float, pose: HeadPose, expressions: dict[str, float]) -> Row:
    """The values of `columns`."""
    parts = defaultdict(list)
    for name, weight in expressions.items():
        parts[arkit_name(name)].append(weight)
    numbers = [round(confidence, 4), round(fit_error, 2), int(is_bad_fit(fit_error))]
    return [*numbers, *(round(degrees, 2) for degrees in pose), *(round(fmean(part), 4) for part in parts.values())]


def columns(model: FaceModel) -> list[str]:
    expressions = dict.fromkeys(map(arkit_name, model.expression_names))
    return ["confidence", "fit_error", "bad_fit", *HeadPose._fields, *expressions]


def arkit_name(name: str) -> str:
    """eyeBlinkLeft for eyeBlink_L. Other names are unchanged."""
    stem, _, side = name.rpartition("_")
    if side not in _SIDES or not stem:
        return name
    return stem if stem in _UNSIDED else stem + _SIDES[side]
