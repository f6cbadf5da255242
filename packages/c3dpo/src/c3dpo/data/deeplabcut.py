"""DeepLabCut's CSV files: labels or predictions, of one animal or several."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from accelvision_common.data.images import BadSample
from accelvision_common.data.text import read_text
from accelvision_common.errors import UserError, require
from c3dpo.data.keypoints import Keypoints, Reading, Sample, collect, texts

_COORDS_ROW = re.compile(r"""^[ \t"]*coords[ "]*([,;\t|])""", re.IGNORECASE | re.MULTILINE)
_HEADER = ("scorer", "individuals", "bodyparts", "coords")
_AXES = ("x", "y", "likelihood")
_SHARED = "single"  # the individual that holds the landmarks of the scene
_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none"})


@dataclass(frozen=True)
class _Columns:
    index: int
    """How many columns name the frame."""
    width: int
    parts: tuple[str, ...]
    individuals: dict[str, dict[str, dict[str, int]]]
    """The column of each individual, body part and axis."""


def read_deeplabcut(path: Path, reading: Reading) -> Keypoints:
    """One sample for each frame and individual, in that order."""
    header, rows = _split(path)
    columns = _columns(header, path, reading)
    require(rows, f"{path} has a header, but no frames.")
    decimal_comma = not any("." in cell for _, cells in rows for cell in cells[columns.index :])

    def sample(item: tuple[list[str], str]) -> Sample:
        cells, individual = item
        if any(cells[columns.width :]):
            raise BadSample(f"has {len(cells)} cells, and the header has {columns.width}")
        values = np.full((len(columns.parts), 3), np.nan)
        for slot, part in enumerate(columns.parts):
            axes = columns.individuals[individual].get(part, {})
            found = {axis: _number(cells, column, decimal_comma) for axis, column in axes.items()}
            values[slot] = found.get("x", math.nan), found.get("y", math.nan), found.get("likelihood", 1)
            if math.isnan(values[slot, 0]) != math.isnan(values[slot, 1]):
                raise BadSample(f"{part} has only one of x and y")
        visible = ~np.isnan(values[:, 0]) & reading.confident(values[:, 2])
        folder = PurePosixPath(_frame(cells, columns)).parent.name  # labelled frames are kept by video
        return Sample(values[:, :2], visible, clip=folder or path.stem)

    items = [(line, cells, individual) for line, cells in rows for individual in columns.individuals]
    places = [f"{path}, line {line}" + (f", {individual}" if individual else "") for line, _, individual in items]
    ids = [_frame(cells, columns) + (f":{individual}" if individual else "") for _, cells, individual in items]
    keypoints = collect([item[1:] for item in items], places, sample, reading)
    return replace(keypoints, ids=texts(ids), names=columns.parts)


def _split(path: Path) -> tuple[dict[str, list[str]], list[tuple[int, list[str]]]]:
    """The header's rows by their names, and the rows below it with their line numbers."""
    text = read_text(path)
    found = _COORDS_ROW.search(text)
    if found is None:
        raise UserError(f"{path} is not a DeepLabCut file, which has rows that start with bodyparts and coords.")
    reader = csv.reader(io.StringIO(text), delimiter=found[1], skipinitialspace=True)
    header: dict[str, list[str]] = {}
    rows = []
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if not any(cells) or cells[0].startswith("#"):
                continue
            if (name := cells[0].lower()) in _HEADER:
                require(
                    header.setdefault(name, cells) == cells or name == "scorer",
                    f"{path}, line {reader.line_num}, starts another table with other columns. Give each its own file.",
                )
            elif "coords" in header:  # whatever else stands above the header is a title
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}, is not valid CSV: {error}.") from None
    require({"bodyparts", "coords"} <= header.keys(), f"{path} needs a row of bodyparts above its row of coords.")
    return header, rows


def _columns(header: dict[str, list[str]], path: Path, reading: Reading) -> _Columns:
    axes = {column: name.lower() for column, name in enumerate(header["coords"]) if name.lower() in _AXES}
    require(axes, f"{path}: the row of coords names no x and y.")
    require("z" not in map(str.lower, header["coords"]), f"{path} has z columns: its points are in 3D already.")
    individuals: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    individual = part = ""
    for column, axis in axes.items():  # a spreadsheet's merged cells leave all but the first empty
        individual = _cell(header.get("individuals", []), column) or individual
        part = _cell(header["bodyparts"], column) or part
        require(part, f"{path}: column {column + 1} has no body part.")
        require(axis not in individuals[individual][part], f"{path}: {part} has two columns of {axis}.")
        individuals[individual][part][axis] = column
    if len(individuals) > 1 and (shared := individuals.pop(_SHARED, None)):
        reading.findings.warnings.append(f"{path}: {', '.join(shared)} belong to no animal, and are left out")
    for parts in individuals.values():
        for part, found in parts.items():
            require({"x", "y"} <= found.keys(), f"{path}: {part} needs a column of x and one of y.")
    names = dict.fromkeys(part for parts in individuals.values() for part in parts)
    return _Columns(min(axes), len(header["coords"]), tuple(names), dict(individuals))


def _cell(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _frame(cells: Sequence[str], columns: _Columns) -> str:
    return "/".join(cell for cell in cells[: columns.index] if cell).replace("\\", "/")


def _number(cells: Sequence[str], column: int, decimal_comma: bool) -> float:
    cell = _cell(cells, column)
    if cell.lower() in _MISSING:
        return math.nan
    try:
        return float((cell.replace(",", ".") if decimal_comma else cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        hint = ". The file has decimal points, so its numbers can have no commas" if "," in cell else ""
        raise BadSample(f"column {column + 1} holds {cell!r}, which is not a number{hint}") from None
