"""Point files: text with one `x y` per line, iBUG's .pts, and AFLW2000's .mat."""

import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import numpy as np

from accelvision_common.api import BadSample
from accelvision_common.data.annotations import load_label_text
from accelvision_common.io import limits, read_matlab
from face3d.geometry.landmarks import COUNT, Points

PTS, MAT = ".pts", ".mat"

_CLOSING = re.compile(r"^[ \t]*\}[ \t]*$", re.MULTILINE)
_STATED_COUNT = re.compile(r"n_points:\s*(\d+)")
_PUNCTUATION = str.maketrans({"\u2212": "-", **dict.fromkeys("\"'()[]\ufeff\x1a", " ")})


def read_points(path: Path, counts: Collection[int]) -> Points:
    """Points (N, 2) with coordinates from 0. N must be one of `counts`."""
    return read_point_file(path, counts)[0]


def read_point_file(path: Path, counts: Collection[int]) -> tuple[Points, bool]:
    """The points, and whether the file is iBUG's, whatever its name. iBUG's files count from 1 and have y down."""
    text = load_label_text(path)
    body, closings = _CLOSING.subn("", text)
    is_ibug = bool(closings) or path.suffix.lower() == PTS
    points = _parse(body, path, counts)
    if is_ibug and (stated := _STATED_COUNT.search(text)) and stated[1] != str(len(points)):
        raise BadSample(f"{path}: has {len(points)} points, and its n_points is {stated[1][:20]}")
    return points - is_ibug, is_ibug


def read_mat_points(path: Path) -> Points:
    """(68, 2) from `pt3d_68`, which has y down and counts from 1, as MATLAB does."""
    try:
        variables = read_matlab(path.read_bytes(), limits.ANNOTATION_BYTES)
    except (OSError, ValueError) as error:
        raise BadSample(f"{path}: cannot be read: {error}") from None
    points = variables.get("pt3d_68", np.empty(0))
    if points.shape != (3, COUNT) or points.dtype.kind not in "fiu" or not np.isfinite(points).all():
        raise BadSample(f"{path}: has no pt3d_68 of 3 x {COUNT} finite numbers, as the files of AFLW2000-3D do")
    return points[:2].T.astype(np.float64) - 1


def _parse(text: str, path: Path, counts: Collection[int]) -> Points:
    """Comments, a heading and a column of line numbers are skipped."""
    rows: dict[int, list[float]] = {}
    swapped, heading = False, ""
    for number, line in enumerate(text.split("\n"), start=1):
        cells = _cells(line)
        try:
            values = [float(cell) for cell in cells]
        except ValueError:
            if rows:
                raise BadSample(f"{path}, line {number}: {line.strip()[:40]!r} is not a point") from None
            heading = f". Line {number}, {line.strip()[:40]!r}, is not a point"
            swapped = [cell.lower() for cell in cells if cell.lower() in ("x", "y")] == ["y", "x"]
            continue
        if not all(map(math.isfinite, values)):
            raise BadSample(f"{path}, line {number}: a coordinate is not finite")
        if values:
            rows[number] = values

    firsts = [values[0] for values in rows.values()]
    numbered = len(rows) > 1 and firsts[0] in (0, 1) and (np.diff(firsts) == 1).all()
    width = 3 if numbered and all(len(values) == 3 for values in rows.values()) else 2
    for number, values in rows.items():
        if len(values) != width:
            hint = ". With decimal commas, put a space or a semicolon between the two" if len(values) == 4 else ""
            raise BadSample(f"{path}, line {number}: has {len(values)} numbers, where a point is `x y`{hint}")
    if len(rows) not in counts:
        raise BadSample(f"{path}: has {len(rows)} points, and needs {' or '.join(map(str, counts))}{heading}")
    points = np.array([values[-2:] for values in rows.values()])
    return points[:, ::-1] if swapped else points


def _cells(line: str) -> list[str]:
    """A comma separates cells, unless the line has another separator. Then it is a decimal comma."""
    line = re.sub(r'"\s*,\s*"', " ", unicodedata.normalize("NFKC", line).partition("#")[0]).translate(_PUNCTUATION)
    cells = [cell for cell in (part.strip(",") for part in re.split(r"[\s;|]+", line)) if cell]
    return [cell.replace(",", ".") for cell in cells] if len(cells) > 1 else "".join(cells).replace(",", " ").split()


def format_points(points: Points) -> str:
    return "".join(f"{x:.2f} {y:.2f}\n" for x, y in points)
