"""The annotation formats. Each reader returns outlines, and raises `BadSample` with the place and the reason."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.data import limits
from accelvision_common.data.images import BadSample
from accelvision_common.data.text import read_text
from accelvision_common.errors import UserError
from east.geometry import Floats

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
# Numbers between semicolons or tabs, as a spreadsheet saves them. A comma among those is a decimal one.
_CELLS = re.compile(r"^(?:[-+]?\d[\d. ]*+(?:,\d+ *)?[;\t] *){3,8}", re.MULTILINE)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?[,;\t])")  # but not a spreadsheet's #VALUE! or #N/A
_FIELD = re.compile(rf"""\s*(["']?) ?({_NUMBER})\1(?:\s*[,;|]|\s+|$)""")
_DONT_CARE = re.compile(r"""(?:[A-Za-z]+[,;\t] ?)?["']?###["']?[,;\s]*""")  # MLT names the script first
_OUTLINE_SHAPES = ("polygon", "rectangle", "rotation", "oriented_rectangle")
_OTHER_SHAPES = ("point", "points", "line", "linestrip", "circle", "mask")
_LEAST_POLYGON_NUMBERS = 14  # more than a quad and a transcription such as 1,000,000 would have
_LABELME_BYTES = 8 * limits.ANNOTATION_BYTES  # since such a file may embed its picture
_FARTHEST = 1e6  # pixels


@dataclass(frozen=True)
class Outline:
    """One word or line, as annotated."""

    points: Floats
    """(k, 2), k >= 3."""
    ignored: bool
    """Whether it is don't-care: neither text nor background."""


def outline(points: Any, ignored: bool, place: str) -> Outline:
    """From k points, flat or in pairs. Two are the opposite corners of an upright box."""
    try:
        pairs = np.array(points, np.float64).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise BadSample(f"{place}: the points are not pairs of numbers") from None
    if len(pairs) < 2 or not (np.abs(pairs) < _FARTHEST).all():
        raise BadSample(f"{place}: needs at least two points, with finite coordinates in pixels")
    if len(pairs) == 2:
        (left, top), (right, bottom) = pairs.min(axis=0), pairs.max(axis=0)
        pairs = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return Outline(pairs, ignored)


def is_dont_care(text: object) -> bool:
    return _DONT_CARE.fullmatch(str(text).strip()) is not None


def read_annotation(path: Path, is_list: bool = False) -> str:
    """The text of one picture's annotation or, with `is_list`, of one that may describe a whole data set."""
    limit = _LABELME_BYTES if path.suffix.lower() == ".json" else limits.ANNOTATION_BYTES
    try:
        return read_text(path, limits.TEXT_BYTES if is_list else limit)
    except UserError as error:
        raise BadSample(str(error)) from None


def parse_lines(text: str, source: object) -> list[Outline]:
    """ICDAR 2015, MLT and MTWI lines (x1,y1,...,x4,y4,text), or ICDAR 2013's (left, top, right, bottom, "text")."""
    records = _records(text, source)
    if records and all(len(numbers) >= _LEAST_POLYGON_NUMBERS for _, numbers, _ in records):
        raise BadSample(f"{source}: its lines hold more than four points. Give polygons as LabelMe or PaddleOCR files")
    has_quads = any(len(numbers) >= 8 for _, numbers, _ in records)
    outlines = []
    for place, numbers, rest in records:
        # Numbers beyond the coordinates are the start of the transcription.
        if len(numbers) >= 8:
            coordinates = numbers[:8]
        elif len(numbers) in (4, 5) and (not has_quads or rest.startswith('"')):
            coordinates = left, top, right, bottom = numbers[:4]
            if (right < left or bottom < top) and max(coordinates) > 1:
                raise BadSample(f"{place}: a box is left, top, right, bottom, but this one ends before it begins")
        else:
            raise BadSample(
                f"{place}: has {len(numbers)} numbers before {rest[:20]!r}; a quad has 8, and an upright box 4"
            )
        if any(0 < value < 1 for value in coordinates) and max(numbers[1:8]) <= 1:
            raise BadSample(f"{place}: the coordinates are shares of the picture's size, and must be pixels")
        outlines.append(outline(coordinates, is_dont_care(rest), place))
    return outlines


def parse_td500(text: str, source: object) -> list[Outline]:
    """MSRA-TD500 lines: index, difficult, then an upright box's x, y, width and height, and its turn in radians."""
    outlines = []
    for place, numbers, _ in _records(text, source):
        if len(numbers) != 7:
            raise BadSample(f"{place}: has {len(numbers)} numbers, not the 7 of `index difficult x y w h angle`")
        if not all(abs(number) < _FARTHEST for number in numbers[2:]):
            raise BadSample(f"{place}: needs finite coordinates in pixels")
        _, difficult, x, y, width, height, angle = numbers
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)
        cos, sin = math.cos(angle), math.sin(angle)
        turned = corners @ np.array([(cos, sin), (-sin, cos)])
        outlines.append(outline(turned + np.array([x + width / 2, y + height / 2]), difficult != 0, place))
    return outlines


def _records(text: str, source: object) -> list[tuple[str, list[float], str]]:
    """Each line's place, the numbers that it starts with, and the rest of it."""
    records: list[tuple[str, list[float], str]] = []
    headings = []
    has_decimal_commas = any("," in cells for cells in _CELLS.findall(text))
    for number, line in enumerate(text.split("\n"), 1):
        line, place = line.strip().lstrip("\ufeff"), f"{source}, line {number}"
        if not line.strip(",;| \t") or _COMMENT.match(line):
            continue
        if cells := _CELLS.match(line):
            if grouped := re.search(r"\d+[ .]\d{3}" if has_decimal_commas else r"\d+ \d{3}", cells[0]):
                raise BadSample(f"{place}: {grouped[0]} may have a thousands separator. Save the numbers without")
            line = _DECIMAL_COMMA.sub(".", line)
        numbers, position = [], 0
        # A spreadsheet quotes every field. After bare coordinates, a quoted number is the transcription.
        while (field := _FIELD.match(line, position)) and (not field[1] or line.startswith(field[1])):
            numbers.append(float(field[2]))
            position = field.end()
        # A first line with most of a box's numbers is a damaged one, and no heading.
        if records or numbers or len(re.findall(rf"(?<![^\s,;]){_NUMBER}(?![^\s,;])", line)) > 2:
            records.append((place, numbers, line[position:].strip()))
        else:
            headings.append(line)
    if headings and not records and not re.match(r"\W*(x_?[01]|x_?min|left)\b", headings[-1], re.IGNORECASE):
        raise BadSample(f"{source}: no line starts with coordinates. A picture without text takes an empty file")
    return records


def parse_json(text: str, place: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadSample(f"{place}: not valid JSON ({error})") from None


def parse_paddle(text: str, place: str) -> list[Outline]:
    """The JSON half of a line of PaddleOCR's Label.txt."""
    return [
        outline(
            entry["points"],
            is_dont_care(entry.get("transcription")) or entry.get("transcription") == "*" or _is_difficult(entry),
            f"{place}, box {number}",
        )
        for number, entry in enumerate(_entries(parse_json(text, place), place), 1)
    ]


def parse_labelme(document: Any, source: object) -> tuple[list[Outline], int]:
    """The rectangles and polygons of a LabelMe file, and the number of its other shapes, which enclose no text."""
    if not isinstance(document, dict) or "shapes" not in document:
        raise BadSample(f"{source}: not a LabelMe file, since it has no `shapes`")
    shapes, outlines = _entries(document["shapes"], source), []
    for number, shape in enumerate(shapes, 1):
        place, kind = f"{source}, shape {number}", str(shape.get("shape_type") or "polygon").strip().lower()
        if kind in _OUTLINE_SHAPES:
            outlines.append(outline(shape["points"], is_dont_care(shape.get("label")) or _is_difficult(shape), place))
        elif kind not in _OTHER_SHAPES:
            raise BadSample(f"{place}: LabelMe has no shape_type {kind!r}")
    return outlines, len(shapes) - len(outlines)


def _entries(entries: Any, place: object) -> list[dict[str, Any]]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "points" in entry for entry in entries):
        raise BadSample(f"{place}: expected a list of objects, each with `points`")
    return entries


def _is_difficult(entry: dict[str, Any]) -> bool:
    return str(entry.get("difficult")).lower() in ("true", "1")
