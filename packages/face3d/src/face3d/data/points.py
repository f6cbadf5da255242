"""Text files of points, one `x y` to a line."""

import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import numpy as np

from accelvision_common.data import limits
from accelvision_common.data.images import BadSample
from accelvision_common.data.text import read_text
from accelvision_common.errors import UserError
from face3d.landmarks import Points

_PUNCTUATION = str.maketrans({"\u2212": "-", **dict.fromkeys("\"'()[]\ufeff\x1a", " ")})


def read_points(path: Path, counts: Collection[int]) -> Points:
    """(N, 2), with N among `counts`. Comments, a heading and a column of line numbers are skipped."""
    try:
        text = read_text(path, limits.ANNOTATION_BYTES)
    except UserError as error:
        raise BadSample(str(error)) from None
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
            remedy = ". With decimal commas, put a space or a semicolon between the two" if len(values) == 4 else ""
            raise BadSample(f"{path}, line {number}: has {len(values)} numbers, where a point is `x y`{remedy}")
    if len(rows) not in counts:
        raise BadSample(f"{path}: has {len(rows)} points, and needs {' or '.join(map(str, counts))}{heading}")
    points = np.array([values[-2:] for values in rows.values()])
    return points[:, ::-1] if swapped else points


def _cells(line: str) -> list[str]:
    """A comma divides cells, unless something else does: then it is a decimal comma."""
    line = re.sub(r'"\s*,\s*"', " ", unicodedata.normalize("NFKC", line).partition("#")[0]).translate(_PUNCTUATION)
    cells = [cell for cell in (part.strip(",") for part in re.split(r"[\s;|]+", line)) if cell]
    return [cell.replace(",", ".") for cell in cells] if len(cells) > 1 else "".join(cells).replace(",", " ").split()


def format_points(points: Points) -> str:
    return "".join(f"{x:.2f} {y:.2f}\n" for x, y in points)
