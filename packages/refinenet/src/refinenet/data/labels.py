"""The classes, and the rules by which the values in a mask become classes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from accelvision_common.data import limits
from accelvision_common.data.text import read_text
from accelvision_common.errors import UserError, require

Rgb = tuple[int, int, int]

VOID = -1
"""In tensors, the class of pixels that are left out, whatever their label in the mask."""
VOC_VOID = 255
VOC_NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_MOST_LABEL = 65535


def _voc_colour(index: int) -> Rgb:
    """The index's bits are dealt out to red, green and blue in turn, and fill each from the top."""
    red, green, blue = (sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3))
    return red, green, blue


VOC_COLOURS = tuple(_voc_colour(index) for index in range(256))


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Stored with a model, so that `evaluate` reads masks as its training did."""

    names: tuple[str, ...] = ()
    colours: tuple[Rgb, ...] = ()
    """The colour of each label in RGB masks. Without any, such masks are grey, and that is the label."""
    ignore: int = 255
    label_map: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return len(self.names)

    def class_of(self, label: int) -> int:
        """`VOID` or a number, which may lie outside the classes."""
        label = self._changes.get(label, label)
        return VOID if label == self.ignore else label

    def label_of(self, colour: Rgb) -> int | None:
        if not self.colours:
            return colour[0] if min(colour) == max(colour) else None
        return self._labels_by_colour.get(colour)

    @cached_property
    def _changes(self) -> dict[int, int]:
        return _parse_label_map(self.label_map)

    @cached_property
    def _labels_by_colour(self) -> dict[Rgb, int]:
        return {colour: label for label, colour in enumerate(self.colours)}


def _parse_label_map(entries: Sequence[str]) -> dict[int, int]:
    changes: dict[int, int] = {}
    for entry in " ".join(entries).replace(",", " ").split():
        parts = re.fullmatch(r"(\d+)(?:-(\d+))?[=:](\d+|void)", entry)
        if not parts or not int(parts[1]) <= int(parts[2] or parts[1]) <= _MOST_LABEL:
            raise UserError(f"--label-map takes entries such as 255=1, 7=void or 20-33=0, not {entry}.")
        for label in range(int(parts[1]), int(parts[2] or parts[1]) + 1):
            require(label not in changes, f"--label-map changes the label {label} twice.")
            changes[label] = VOID if parts[3] == "void" else int(parts[3])
    return changes


def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"class_{index}" for index in range(count))


_GAP = r"[\s,;:]+"
_COLOUR = rf"(?P<colour>\d{{1,3}}{_GAP}\d{{1,3}}{_GAP}\d{{1,3}}|#[0-9a-fA-F]{{6}})"
_NUMBERED = re.compile(rf"(?!{_COLOUR}{_GAP}[^\d\s,;:])(?P<label>\d+){_GAP}(?P<rest>.+)")
_LOOSE_NUMBERS = re.compile(rf"[\t,;]\s*\d[\d.]*(?:{_GAP}|$)|\s\d[\d.]*{_GAP}\d")  # further columns, or half a colour
_COLUMNS = {"class", "classes", "label", "labels", "name", "names", "id", "index", "colour", "color", "rgb"}
_CHANNELS = {"r", "g", "b", "red", "green", "blue"}  # which may also be classes
_CLASS_LINES = [
    re.compile(pattern)
    for pattern in (rf"(?P<name>.+?){_GAP}{_COLOUR}", rf"{_COLOUR}{_GAP}(?P<name>.+)", r"(?P<name>.+)(?P<colour>)")
]


def read_classes(path: Path) -> tuple[tuple[str, ...], tuple[Rgb, ...]]:
    """The names in a file with one class on each line, perhaps numbered, and the colours before or after them."""
    names: list[str] = []
    colours: list[Rgb] = []
    for number, line in enumerate(read_text(path, limits.ANNOTATION_BYTES).split("\n"), start=1):
        line = line.replace('"', "").strip().strip(" \t,;")
        if not line or (line.startswith("#") and not re.match(_COLOUR, line)):
            continue
        if not names and (columns := _header(line)):
            order = "".join(column[0] for column in columns if column in _CHANNELS)
            require(order in ("", "rgb"), f"{path}, line {number}: colours must be in the order red, green, blue.")
            continue
        if numbered := _NUMBERED.fullmatch(line):
            require(
                int(numbered["label"]) == len(names),
                f"{path}, line {number}: this line is label {len(names)}, not {numbered['label']}. List the classes in "
                "order from 0, and renumber the masks' labels with --label-map.",
            )
            line = numbered["rest"]
        parts = next(match for pattern in _CLASS_LINES if (match := pattern.fullmatch(line)))
        require(
            not _LOOSE_NUMBERS.search(parts["name"]),
            f"{path}, line {number}: needs a name, and perhaps a colour as three whole numbers or as #RRGGBB.",
        )
        names.append(parts["name"])
        if text := parts["colour"]:
            red, green, blue = bytes.fromhex(text[1:]) if text[0] == "#" else map(int, re.split(_GAP, text))
            require(max(red, green, blue) <= 255, f"{path}, line {number}: colours run from 0 to 255.")
            colours.append((red, green, blue))
        require(len(colours) in (0, len(names)), f"{path}, line {number}: give every class a colour, or none.")
    require(len(names) >= 2, f"{path} must name at least two classes, one on each line.")
    for kind, values in (("name", names), ("colour", colours)):
        for value, uses in Counter[object](values).items():
            require(uses == 1, f"{path} gives the {kind} {value} to {uses} classes. Each needs its own.")
    return tuple(names), tuple(colours)


def _header(line: str) -> list[str]:
    """The words of a line that only names columns. A lone `label` is taken for a class."""
    words = re.split(r"[\s,;:_]+", line.lower())
    return words if set(words) <= _COLUMNS | _CHANNELS and set(words) & _COLUMNS and words != ["label"] else []
