"""The classes, and the rules by which the values in a mask become classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

from accelvision_common.errors import UserError, require

Rgb = tuple[int, int, int]

VOID = -1
"""The class of ignored pixels in arrays and tensors, whatever their label in the mask."""
NO_DATA = -(2**31)
"""In a decoded mask, the value of NaN and of a no-data value that cannot be a label."""
IGNORE = "__ignore__"
"""The name of a label that is ignored, as in LabelMe."""
BACKGROUND = "background"
"""The class of the pixels that no shape covers."""
VOC_VOID = 255
VOC_NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
MAX_LABEL = 65535


def _voc_colour(index: int) -> Rgb:
    """The bits of the index go to red, green and blue in turn, from each channel's highest bit down."""
    red, green, blue = (sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3))
    return red, green, blue


VOC_COLOURS = tuple(_voc_colour(index) for index in range(256))


def is_background(name: str) -> bool:
    return name.strip("_").lower() in (BACKGROUND, "bg")


def class_key(name: str) -> str:
    """The key that classes are matched by: the name, with one spelling for the background."""
    return BACKGROUND if is_background(name) else name


@dataclass(frozen=True)
class ClassList:
    """The class names and colours that a data set declares."""

    location: str = field(compare=False)
    names: tuple[str, ...]
    """The name of each label from 0. Any may be `IGNORE`."""
    colours: tuple[Rgb, ...] = ()
    may_be_header: bool = False
    """Whether the first name, such as `name`, could also be a column header."""
    is_standard: bool = False
    """Whether it is a benchmark's built-in list, which any conflicting flag overrides."""
    order: tuple[str, ...] = ()
    """The classes, where their order is not that of their labels."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys((*self.order, *self.names)) if name != IGNORE)

    def without_header(self) -> Self:
        return replace(self, names=self.names[1:], may_be_header=False)

    def merged(self, others: Sequence[Self]) -> Self:
        """This list, followed by the classes that only the others have."""
        known = set(map(class_key, self.names))
        more = {class_key(name): name for other in others for name in other.classes if class_key(name) not in known}
        return replace(self, names=(*self.names, *more.values()))


@dataclass(frozen=True, kw_only=True)
class Labels:
    """The classes of a model. They are stored with it, so that `evaluate` reads masks as its training did."""

    names: tuple[str, ...] = ()
    colours: tuple[Rgb, ...] = ()
    """The colour of each label in RGB masks. If empty, the grey level of such a mask is its label."""
    ignore: int = 255
    label_map: tuple[str, ...] = ()
    label_names: tuple[str, ...] = ()
    """The name of each label, if `label_map` makes the labels differ from the classes."""
    by_palette_colour: bool = False
    """Whether a mask with a palette is read as RGB, and not by its indices."""
    commonest: int | None = field(default=None, compare=False)
    """The class with the most training pixels. Predicting it everywhere is the baseline."""

    @property
    def count(self) -> int:
        return len(self.names)

    def class_of(self, label: int) -> int:
        """The class of a label, or `VOID`. The result may be out of range."""
        label = self._changes.get(label, label)
        return VOID if label == self.ignore else label

    def class_named(self, name: str) -> int | None:
        """The class with this name, or None. Background is `VOID` for a model without such a class."""
        if name == IGNORE:
            return VOID
        if (index := self._classes_by_name.get(name)) is None and is_background(name):
            return next((index for known, index in self._classes_by_name.items() if is_background(known)), VOID)
        return index

    def conflicting(self, own: ClassList | None) -> ClassList | None:
        """Return a mask's own class list if its numbers or colours differ from ours, so that it is read by name."""
        return _conflicting(self, own) if own else None

    @property
    def class_colours(self) -> tuple[Rgb, ...]:
        """The colour of each class, or nothing if any class lacks one."""
        if not self.label_names:
            return self.colours if len(self.colours) >= self.count else ()
        found = {self.class_of(label): colour for label, colour in reversed(list(enumerate(self.colours)))}
        return tuple(found[index] for index in range(self.count)) if found.keys() >= set(range(self.count)) else ()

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

    @cached_property
    def _classes_by_name(self) -> dict[str, int]:
        classes = {name: VOID if index == self.ignore else index for index, name in enumerate(self.names)}
        return classes | {name: self.class_of(label) for label, name in enumerate(self.label_names)}


@lru_cache(maxsize=256)
def _conflicting(labels: Labels, own: ClassList) -> ClassList | None:
    if labels.label_map and not labels.label_names:  # then a list names the classes, and not the masks' labels
        return None
    own = own.without_header() if own.may_be_header and labels.class_named(own.names[0]) is None else own
    known = {
        label: labels.class_named(name)
        for label, name in enumerate(own.names)
        if name != IGNORE and not is_background(name) and labels.class_named(name) is not None
    }
    is_renumbered = any(labels.class_of(label) != index for label, index in known.items())
    # A class with another name must not be read as our class of the same number.
    is_renamed = any(labels.class_named(name) is None for name in own.names[: labels.count])
    is_recoloured = bool(own.colours) and own.colours != labels.colours
    return own if known and (is_renumbered or is_renamed or is_recoloured) else None


def _parse_label_map(entries: Sequence[str]) -> dict[int, int]:
    changes: dict[int, int] = {}
    for entry in " ".join(entries).replace(",", " ").split():
        parts = re.fullmatch(r"(\d+)(?:-(\d+))?[=:](\d+|void)", entry)
        if not parts or not int(parts[1]) <= int(parts[2] or parts[1]) <= MAX_LABEL:
            raise UserError(f"--label-map takes entries such as 255=1, 7=void or 20-33=0, not {entry}.")
        for label in range(int(parts[1]), int(parts[2] or parts[1]) + 1):
            require(label not in changes, f"--label-map changes the label {label} twice.")
            changes[label] = VOID if parts[3] == "void" else int(parts[3])
    return changes


def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"class_{index}" for index in range(count))
