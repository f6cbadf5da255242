"""Files that list the classes: lines of text, CVAT's labelmap.txt, and JSON. docs/refinenet.md has the formats."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from accelvision_common.errors import UserError, require
from accelvision_common.io import limits, load_json, read_text
from refinenet.data.naming import named_file
from refinenet.segmentation.labels import IGNORE, MAX_LABEL, ClassList, Rgb

_FILE_NAMES = ["classes.txt", "labelmap.txt", "class_names.txt", "label_names.txt", "_classes.csv", "label_colors.txt"]
_FILE_NAMES += ["class_dict.csv", "classes.json", "id2label.json"]
_SEPARATORS = " \t,;:="
_WORD = re.compile(rf'"[^"]*"(?![^{_SEPARATORS}])|[^{_SEPARATORS}]+')
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_TITLE = re.compile(r"\b(class|label|name|categor(y|ies)|legend|data ?set|id|index)(e?s|_?names?)?\b", re.IGNORECASE)
_NUMERIC_COLUMNS = re.compile(r"^\d[\d.]*[\t,;]|[\t,;]\s*\d[\d.]*([\s,;:]|$)|\s\d[\d.]*[\s,;:]+\d")
_CHANNELS = ("r", "g", "b", "red", "green", "blue")
_LONGEST_LINE = 1000


class _Row(NamedTuple):
    place: str
    name: str
    label: int | None = None
    colour: Rgb | None = None


def find_class_file(*paths: Path) -> Path | None:
    """The first class file in these folders, or beside these files."""
    files = (named_file(path.parent if path.is_file() else path, *_FILE_NAMES) for path in paths)
    return next(filter(None, files), None)


def read_class_file(path: Path, min_classes: int = 2) -> ClassList:
    is_json = path.suffix.lower() == ".json"
    rows, has_header, may_be_header = (_json_rows(path), True, False) if is_json else _text_rows(path)
    names: list[str] = []
    colours: list[Rgb] = []
    for row in sorted(rows, key=lambda row: row.label or 0):
        if row.label is not None and has_header and names and not row.colour and row.label <= MAX_LABEL:
            names += [IGNORE] * (row.label - len(names))  # a table may leave labels out
        require(
            row.label in (None, len(names)),
            f"{row.place}: expected the label {len(names)}, not {row.label}. List each label once from 0, with "
            f"{IGNORE} for one that is ignored. If the number is part of the name, put the label before it.",
        )
        require(row.name, f"{row.place}: needs a name.")
        require(all(0 <= value <= 255 for value in row.colour or ()), f"{row.place}: colours run from 0 to 255.")
        names.append(row.name)
        colours += [row.colour] if row.colour else []
        require(len(colours) in (0, len(names)), f"{row.place}: give every class a colour, or none.")
    classes = [name for name in names if name != IGNORE]
    require(len(classes) >= min_classes, f"{path} must name at least {('one class', 'two classes')[min_classes - 1]}.")
    for kind, values in (("name", classes), ("colour", colours)):
        for value, uses in Counter[object](values).items():
            require(uses == 1, f"{path} gives the {kind} {value} to {uses} classes. Each needs its own.")
    return ClassList(str(path), tuple(names), tuple(colours), may_be_header=may_be_header)


def _json_rows(path: Path) -> list[_Row]:
    """A list of names or of objects, or a mapping of label to name, of name to label, or of name to colour."""

    def row(name: Any, label: Any = None, colour: Any = None) -> _Row:
        if not isinstance(name, str):
            raise TypeError
        if colour is not None:
            red, green, blue = bytes.fromhex(colour.lstrip("#")) if isinstance(colour, str) else map(int, colour)
            colour = red, green, blue
        return _Row(f"{path}, class {name!r}", name.strip(), None if label is None else int(str(label)), colour)

    listed = load_json(path, limits.ANNOTATION_BYTES)
    if isinstance(listed, dict):
        listed = next((listed[key] for key in ("id2label", "classes", "labels", "names") if key in listed), listed)
    try:
        if isinstance(listed, list):
            entries = (one if isinstance(one, dict) else {"name": one} for one in listed)
            return [row(one.get("name", one.get("title")), one.get("id"), one.get("color")) for one in entries]
        if all(key.isdecimal() for key in listed):
            return [row(name, label) for label, name in listed.items()]
        return [
            row(name, value) if isinstance(value, int) else row(name, None, value) for name, value in listed.items()
        ]
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise UserError(
            f'{path} does not list classes in a known format: ["sky", "road"], {{"0": "sky"}}, {{"sky": 0}}, '
            '{"sky": "#8080FF"} or [{"name": "sky", "id": 0, "color": [128, 128, 255]}].'
        ) from None


def _class_lines(path: Path) -> dict[int, str]:
    """The lines by number, without empty ones, comments and an underlined title."""
    lines: dict[int, str] = {}
    for number, text in enumerate(read_text(path, limits.ANNOTATION_BYTES).split("\n"), start=1):
        line = text.strip().strip(" \t,;")
        require(len(line) <= _LONGEST_LINE, f"{path}, line {number}: is too long to be a class.")
        if line.strip("-=_*") == "" and len(line) > 2 and len(lines) < 3:  # the underline of a title
            lines.clear()
        elif line and (line[0] != "#" or line[1:2].isdigit() or _HEX_COLOUR.match(line)):
            lines[number] = line
    return lines


def _text_rows(path: Path) -> tuple[list[_Row], bool, bool]:
    """The classes, whether a header was skipped, and whether the first class could be a title."""
    lines = _class_lines(path)
    places, texts = [f"{path}, line {number}" for number in lines], list(lines.values())
    if texts and all(text.count(":") >= 3 and not text.split(":")[-1].isdecimal() for text in texts):
        texts = [" ".join(text.rsplit(":", 3)[:2]) for text in texts]  # CVAT's name:colour:parts:actions
        texts = [f"{IGNORE} {text[8:]}" if text.startswith("ignored ") else text for text in texts]
    if texts and (texts[0].endswith(":") or texts[0] == IGNORE):  # LabelMe's first line is its label -1
        places, texts = places[1:], texts[1:]

    # Up to three lines are a header, if the lines below them are numbered from 0 or fill the columns that it names.
    for start in range(1, min(len(texts) - 1, 4)):
        rows, header = _parse_lines(places[start:], texts[start:]), texts[start - 1]
        is_numbered = any(
            row.label == 0 and text.lstrip('"')[0] == "0" for row, text in zip(rows, texts[start:], strict=True)
        )
        names_columns = not any(map(str.isdigit, header)) and (_TITLE.search(header) or set(header) & set("\t,;"))
        if is_numbered or (names_columns and all(row.colour or row.label is not None for row in rows)):
            if _parse_lines(places, texts)[0].label is not None:
                break
            channels = [word.strip('"')[0] for word in _WORD.findall(header.lower()) if word.strip('"') in _CHANNELS]
            require(channels[:1] != ["b"], f"{places[start - 1]}: colours must be in the order red, green, blue.")
            return _check_names(rows), True, False
    rows, numbers = _check_names(_parse_lines(places, texts)), list(lines)[-len(texts) :]
    is_plain = len(rows) > 1 and rows[0].label is None and rows[0].colour is None
    is_set_apart = len(rows) > 2 and numbers[1] > numbers[0] + 1 and numbers[-1] - numbers[1] == len(rows) - 2
    return rows, False, is_plain and (is_set_apart or bool(_TITLE.search(texts[0])))


def _parse_lines(places: Sequence[str], texts: Sequence[str]) -> list[_Row]:
    """Parse the lines. Numbers at one end of every line are labels, unless names would then repeat, as in `1 cent`."""
    rows = [_Row(place, *_split_colour(text)) for place, text in zip(places, texts, strict=True)]
    for end in (0, -1):
        taken = [_split_words(row.name, end, 1) for row in rows]
        labels = [_as_integer(words[0]) if words and rest else None for words, rest in taken]
        # After a space alone, as in `Boeing 737`, a number is a label only if the numbers count the lines.
        is_column = end == 0 or all(
            row.name[len(rest) :].lstrip(" ")[:1] in _SEPARATORS for row, (_, rest) in zip(rows, taken, strict=True)
        )
        counts_lines = set(labels) in (set(range(len(rows))), set(range(1, len(rows) + 1)))
        names = [_split_colour(rest)[0] for _, rest in taken if rest != IGNORE]
        if None not in labels and (is_column or counts_lines) and len(set(names)) == len(names):
            return [
                row._replace(name=rest, label=label) for row, (_, rest), label in zip(rows, taken, labels, strict=True)
            ]
    return rows


def _split_colour(text: str) -> tuple[str, None, Rgb | None]:
    """A line's name, label and colour, where the label is still part of the name."""
    for end, skipped in ((-1, 0), (0, 1), (0, 0)):  # last, after a label, or first
        for count in (1, 3):
            words, rest = _split_words(text, end, skipped + count)
            label, colour = words[:skipped], words[skipped:]
            if rest and all(_as_integer(word) is not None for word in label):
                if count == 1 and _HEX_COLOUR.fullmatch(colour[0]):
                    red, green, blue = bytes.fromhex(colour[0][1:])
                elif count == 3 and all(word.isdecimal() for word in colour):
                    red, green, blue = map(int, colour)
                else:
                    continue
                return ", ".join([*label, rest]), None, (red, green, blue)
    return text, None, None


def _split_words(text: str, end: int, count: int) -> tuple[list[str], str]:
    """`count` words from the start (0) or the end (-1) of a text, and the rest of it, which may be empty."""
    words = list(_WORD.finditer(text))
    if len(words) <= count:
        return [], ""
    if end:
        taken, rest = words[-count:], text[: words[-count].start()].rstrip(_SEPARATORS)
    else:
        taken, rest = words[:count], text[words[count - 1].end() :].removeprefix(" = ").removeprefix("=")
    return [word[0].strip('"') for word in taken], rest.lstrip(" \t,;:")


def _as_integer(word: str) -> int | None:
    digits = word.removesuffix(".0")  # as pandas writes a column with gaps
    return int(digits) if digits.isdecimal() else None


def _check_names(rows: Sequence[_Row]) -> list[_Row]:
    """Refuse names that still hold numeric columns, and remove the quotes from the others."""
    for row in rows:
        bare = row.name if row.name[0] != '"' or row.name.count('"') > 2 else ""
        require(
            not _NUMERIC_COLUMNS.search(bare),
            f"{row.place}: needs a name, perhaps with a label and a colour (three whole numbers or #RRGGBB), in the "
            "same form on every line. Start a title with #, and put a name with such numbers in double quotes.",
        )
    return [row._replace(name=row.name[1:-1]) if row.name[0] == row.name[-1] == '"' else row for row in rows]
