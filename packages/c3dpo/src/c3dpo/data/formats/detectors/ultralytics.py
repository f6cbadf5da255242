"""Ultralytics' results, from `to_json` and `to_csv`. Those of `save_txt` are YOLO labels."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.api import BadSample
from c3dpo.data.formats.detectors.detections import Detections, Detector, read_frames, to_sample
from c3dpo.data.formats.tables.delimited import read_rows
from c3dpo.keypoints.reading import Reading, Sample, numbers, track_name
from c3dpo.keypoints.records import Keypoints


def _instances(document: Any) -> list[Any] | None:
    matches = isinstance(document, list) and any(
        isinstance(entry, Mapping) and isinstance(entry.get("keypoints"), Mapping) for entry in document
    )
    return document if matches else None


def _read(instance: Mapping[str, Any], reading: Reading) -> Sample:
    axes = instance.get("keypoints")
    if not isinstance(axes, Mapping):
        raise BadSample("has no keypoints with x and y")
    x = numbers(axes.get("x"), "keypoints.x", -1)
    points = np.column_stack([x, numbers(axes.get("y"), "keypoints.y", len(x))])
    scores = None if axes.get("visible") is None else numbers(axes["visible"], "keypoints.visible", len(x))
    return to_sample(points, scores, track_name(instance.get("track_id")), reading)


def read_ultralytics_csv(path: Path, reading: Reading) -> Keypoints | None:
    """Returns None if the file lacks Ultralytics' columns. The cells of `keypoints` are Python dictionaries."""
    rows = read_rows(path, ",")
    _, header = next(rows, (0, []))
    if not {"class", "box", "keypoints"} <= set(header):
        return None
    records = [dict(zip(header, cells, strict=False)) for _, cells in rows]
    found = [record | {"keypoints": _literal(record.get("keypoints", ""))} for record in records]
    return read_frames([Detections(str(path), found)], DETECTOR, path, reading)


def _literal(cell: str) -> object:
    try:
        return ast.literal_eval(cell)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


DETECTOR = Detector("Ultralytics", _instances, _read)
