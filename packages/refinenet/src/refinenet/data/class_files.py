"""Files that list the classes: classes.txt, CVAT's labelmap.txt, LabelMe's labels.txt and Roboflow's _classes.csv."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from accelvision_common.data import limits
from accelvision_common.data.text import read_text
from accelvision_common.errors import require
from refinenet.data.labels import IGNORE, MAX_LABEL, ClassList, Rgb
from refinenet.data.layouts.naming import named_file

_Line = tuple[int, str]

_NAMES = ("labelmap.txt", "class_names.txt", "label_names.txt", "_classes.csv", "label_colors.txt", "class_dict.csv")
_GAP = r"[\s,;:]+"
_COLOUR = rf"(?P<colour>\d{{1,3}}{_GAP}\d{{1,3}}{_GAP}\d{{1,3}}|#[0-9a-fA-F]{{6}})"
_NUMBERED = re.compile(rf"(?!{_COLOUR}{_GAP}[^\d\s,;:])(?P<label>\d{{1,9}}){_GAP}(?P<rest>.+)")
_LOOSE_NUMBERS = re.compile(rf"[\t,;]\s*\d[\d.]*(?:{_GAP}|$)|\s\d[\d.]*{_GAP}\d")  # further columns, or half a colour
_CLASS_LINES = [
    re.compile(pattern)
    for pattern in (rf"(?P<name>.+?){_GAP}{_COLOUR}", rf"{_COLOUR}{_GAP}(?P<name>.+)", r"(?P<name>.+)(?P<colour>)")
]
_CVAT_LINE = re.compile(r"(.+?):(\d+,\d+,\d+)?:[^:]*:[^:]*")  # name, colour, parts and actions
_LABEL_LAST = re.compile(rf"(?P<name>.*?[^\d\s,;:=].*?)[\s,;:=]+(?P<label>\d{{1,5}})(?:\.0+)?(?:{_GAP}{_COLOUR})?")
_RULE = re.compile(r"[-=_*]{3,}")
_TITLE_WORD = re.compile(r"\b(classes|labels|categories|legend|dataset|data set|(class|label) (list|map))\b", re.I)
_QUOTED = re.compile(r'(?<![^\s,;:])"([^"]*)"(?![^\s,;:])')
_COLUMNS_1 = {"class", "classes", "label", "labels", "name", "names", "id", "index", "colour", "color", "rgb"}
_COLUMNS = _COLUMNS_1 | {"category", "categories", "classname", "classnames", "labelname", "idx", "value", "hex"}
_QUALIFIERS = {"pixel", "code", "number", "no"}  # which make no header on their own
_CHANNELS = {"r", "g", "b", "red", "green", "blue"}  # which may also be classes
_LONGEST_LINE = 1000


def find_class_file(path: Path, data_version: int) -> Path | None:
    """In a folder, or beside a file."""
    folder = path.parent if path.is_file() else path
    return named_file(folder, "classes.txt", *(_NAMES if data_version > 1 else ()))


def read_class_file(path: Path, data_version: int = 2, least: int = 2) -> ClassList:
    """One class on each line, perhaps with its label and its colour, each before or after its name."""
    lines = _lines(path, data_version)
    has_header = may_be_header = False
    if data_version == 1:
        while lines and lines[0][1].lower() != "label" and _names_columns(path, lines[0], _COLUMNS_1, _CHANNELS):
            del lines[0]
    elif len(lines) > 1:
        lines = _in_label_order(_without_titles(_labels_first(_without_titles(lines))))
        has_header, may_be_header = _header(path, lines)
        lines = lines[1:] if has_header or lines[0][1] == IGNORE else lines  # LabelMe counts its first line as -1
    names: list[str] = []
    colours: list[Rgb] = []
    is_numbered = data_version == 1 or _is_numbered(lines)
    for number, line in lines:
        place = f"{path}, line {number}"
        if is_numbered and (numbered := _NUMBERED.fullmatch(line)):
            label, line = int(numbered["label"]), numbered["rest"]
            if has_header and label <= MAX_LABEL and not _CLASS_LINES[0].fullmatch(line):
                names += [IGNORE] * (label - len(names))  # a table of labels may leave some out
            require(
                label == len(names),
                f"{place}: this line is label {len(names)}, not {label}. List the classes in order from 0, and "
                "renumber the masks' labels with --label-map. If the number is part of the name, put its label first.",
            )
        name, colour = _name_and_colour(line, place)
        names.append(name)
        colours += [colour] if colour else []
        require(len(colours) in (0, len(names)), f"{place}: give every class a colour, or none.")
    classes = [name for name in names if name != IGNORE or data_version == 1]
    require(len(classes) >= least, f"{path} must name at least {('one class', 'two classes')[least - 1]}, one a line.")
    for kind, values in (("name", classes), ("colour", colours)):
        for value, uses in Counter[object](values).items():
            require(uses == 1, f"{path} gives the {kind} {value} to {uses} classes. Each needs its own.")
    return ClassList(str(path), tuple(names), tuple(colours), may_be_header=may_be_header)


def _lines(path: Path, data_version: int) -> list[_Line]:
    """Without comments, quotes and a spreadsheet's empty cells."""
    lines = []
    for number, line in enumerate(read_text(path, limits.ANNOTATION_BYTES).split("\n"), start=1):
        line = line.replace('"', "") if data_version == 1 else _QUOTED.sub(r"\1", line)
        line = line.strip().strip(" \t,;")
        line = line if data_version == 1 else re.sub(r"^(\d+)\.0+(?=[\t,;])", r"\1", line)  # as pandas writes it
        is_name = re.match(_COLOUR, line) or (data_version > 1 and re.match(r"#\d", line))  # such as #2 screw
        if line and (is_name or not line.startswith("#")):
            require(len(line) <= _LONGEST_LINE, f"{path}, line {number}: is too long to be a class.")
            lines.append((number, line))
    rows = [(number, row) for number, line in lines if (row := _CVAT_LINE.fullmatch(line))]
    if data_version > 1 and len(rows) == len(lines):
        return [(number, f"{IGNORE if row[1] == 'ignored' else row[1]} {row[2] or ''}".strip()) for number, row in rows]
    return lines


def _without_titles(lines: list[_Line]) -> list[_Line]:
    """Without those that are surely titles. Above a table that is numbered from 0, one line is kept, as its header."""
    marked = [at for at, (_, line) in enumerate(lines[:3]) if _RULE.fullmatch(line) or _is_caption(line)]
    lines = lines[marked[-1] + 1 :] if marked and len(lines) > marked[-1] + 2 else lines
    if len(lines) > 3 and _may_be_title(lines):
        rest = [line for _, line in lines[1:]]
        is_coloured = all(_parts(line)["colour"] for line in rest[1:])
        if is_coloured or _only_columns(rest[0]):
            lines = lines[1:]
    labels = [int(numbered["label"]) if (numbered := _NUMBERED.fullmatch(line)) else None for _, line in lines]
    start = labels.index(0) if 0 in labels else 0
    is_table = set(labels[:start]) == {None} and None not in labels[start:] and len(lines) - start > 1
    return lines[start - 1 :] if is_table else lines


def _only_columns(line: str) -> bool:
    return set(re.split(r"[\s,;:_]+", line.lower())) <= _COLUMNS


def _is_caption(line: str) -> bool:
    return line.endswith(":") and not _NUMBERED.match(line) and not _CVAT_LINE.fullmatch(line)


def _may_be_title(lines: Sequence[_Line]) -> bool:
    """Whether the first line is a phrase that speaks of classes, or that alone is set apart by an empty line."""
    first, gaps = lines[0][1], [below - above > 1 for (above, _), (below, _) in pairwise(lines)]
    is_phrase = " " in first and not _NUMBERED.fullmatch(first) and not _parts(first)["colour"]
    is_apart = len(gaps) > 1 and gaps[0] and not any(gaps[1:])
    return is_phrase and (is_apart or bool(_TITLE_WORD.search(first)))


def _labels_first(lines: list[_Line]) -> list[_Line]:
    """Rows such as `sky, 0` as `0, sky`. In `zone 1` and `zone 2`, or `Boeing 737`, the numbers are in the names."""
    start = next((at for at, (_, line) in enumerate(lines[:4]) if _label_last(line)), 0)
    rows = [(number, row) for number, line in lines[start:] if (row := _label_last(line))]
    if len(rows) < max(len(lines) - start, 2) or len({row["name"] for _, row in rows}) < len(rows):
        return lines
    has_cells = all(re.match(r" *[\t,;:=]", row.string[row.end("name") :]) for _, row in rows)
    labels = sorted(int(row["label"]) for _, row in rows)
    counts_lines = labels in (list(range(len(rows))), list(range(1, len(rows) + 1)))
    if not has_cells and not (counts_lines and all(_only_columns(line) for _, line in lines[:start])):
        return lines
    rows.sort(key=lambda row: int(row[1]["label"]))
    turned = [(number, f"{row['label']}, {row['name']} {row['colour'] or ''}".strip()) for number, row in rows]
    return lines[:start] + turned


def _label_last(line: str) -> re.Match[str] | None:
    row = _LABEL_LAST.fullmatch(line)
    is_other = not row or _LOOSE_NUMBERS.search(row["name"]) or re.match(r"\d+ *[\t,;:]", line)
    return None if is_other or (row and not row["colour"] and _parts(line)["colour"]) else row


def _in_label_order(lines: list[_Line]) -> list[_Line]:
    """A table with a column of labels may be sorted by its names."""
    rows = [(int(row["label"]), line) for line in lines[1:] if (row := _NUMBERED.fullmatch(line[1]))]
    is_table = len(rows) == len(lines) - 1 and not _NUMBERED.fullmatch(lines[0][1])
    is_table &= all(re.match(r"\d+ *[\t,;]", line) for _, (_, line) in rows)
    return [lines[0], *(line for _, line in sorted(rows))] if is_table else lines


def _header(path: Path, lines: Sequence[_Line]) -> tuple[bool, bool]:
    """Whether the first line surely is one; and whether it may be, as `name` may above a plain list of names."""
    (_, first), rest = lines[0], lines[1:]
    names_columns = _names_columns(path, lines[0], _COLUMNS, _CHANNELS | _QUALIFIERS)
    if _NUMBERED.fullmatch(first) or any(pattern.fullmatch(first) for pattern in _CLASS_LINES[:2]):
        return False, False
    has_cells = bool(re.search(r"[\t,;]", first))
    numbered = [_NUMBERED.fullmatch(line) for _, line in rest]
    if all(numbered) and numbered[0] and (names_columns or int(numbered[0]["label"]) == 0):
        return True, False
    if all(any(pattern.fullmatch(line) for pattern in _CLASS_LINES[:2]) for _, line in rest):
        return names_columns or (has_cells and not re.search(r"\d", first)), False
    is_sure = has_cells or any(line == first for _, line in rest)
    return names_columns and is_sure, (names_columns and not is_sure) or _may_be_title(lines)


def _names_columns(path: Path, line: _Line, columns: set[str], others: set[str]) -> bool:
    words = re.split(r"[\s,;:_]+", line[1].lower())
    if not set(words) <= columns | others or not set(words) & columns:
        return False
    order = "".join(word[0] for word in words if word in _CHANNELS)
    require(order in ("", "rgb"), f"{path}, line {line[0]}: colours must be in the order red, green, blue.")
    return True


def _is_numbered(lines: Sequence[_Line]) -> bool:
    """Whether the numbers that lines begin with are labels. In `1 cent` and `2 cent` they are part of the names."""
    found = [numbered for _, line in lines if (numbered := _NUMBERED.fullmatch(line))]
    if len({_parts(numbered["rest"])["name"] for numbered in found}) < len(found):
        return False
    if any(re.match(r"\d+ *[\t,;]", numbered.string) for numbered in found):  # a column of their own
        return True
    return len(found) == len(lines) or bool(found and found[0].string == lines[0][1] and int(found[0]["label"]) == 0)


def _parts(line: str) -> re.Match[str]:
    return next(match for pattern in _CLASS_LINES if (match := pattern.fullmatch(line)))


def _name_and_colour(line: str, place: str) -> tuple[str, Rgb | None]:
    name, text = _parts(line).group("name", "colour")
    require(
        not _LOOSE_NUMBERS.search(name),
        f"{place}: needs a name, and perhaps a colour as three whole numbers or as #RRGGBB.",
    )
    if not text:
        return name, None
    red, green, blue = bytes.fromhex(text[1:]) if text[0] == "#" else map(int, re.split(_GAP, text))
    require(max(red, green, blue) <= 255, f"{place}: colours run from 0 to 255.")
    return name, (red, green, blue)
