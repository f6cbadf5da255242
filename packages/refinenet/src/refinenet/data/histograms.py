"""The histogram of a mask's values, and the class of each value."""

from collections import Counter
from dataclasses import dataclass, field

from accelvision_common.api import BadSample
from refinenet.segmentation.labels import NO_DATA, VOC_VOID, VOID, ClassList, Labels, Rgb

_MAX_STRAY = 0.02  # the share of a mask that may have unknown colours, as blended edges do


@dataclass(frozen=True)
class LabelHistogram:
    """How many pixels of a mask have each value. The classes are determined from these counts."""

    location: str
    pixels: dict[int, int]
    is_rgb: bool = False
    """Whether the values are colours, as 0xRRGGBB."""
    palette: dict[int, Rgb] = field(default_factory=dict)
    """The colour of each value, if the mask has a palette."""
    names: tuple[str, ...] = ()
    """The class of each value, if the mask was filled from shapes."""
    classes: ClassList | None = None
    """See `Pair.classes`."""
    nodata: int | None = None
    """The label that a GeoTIFF declares as its no-data value."""

    def colours(self, labels: Labels) -> dict[int, Rgb]:
        """The colour of each value that is read by its colour."""
        if self.is_rgb:
            return {value: (value >> 16, value >> 8 & 255, value & 255) for value in self.pixels}
        by_colour = self.palette.items() if labels.by_palette_colour else ()
        return {value: colour for value, colour in by_colour if not value == labels.ignore == VOC_VOID}

    def labels(self, labels: Labels) -> dict[int, int | None]:
        """The label of each value; None for an unknown colour."""
        own, colours = labels.conflicting(self.classes), self.colours(labels)
        reader = Labels(colours=own.colours) if own and own.colours else labels
        return {value: reader.label_of(colours[value]) if value in colours else value for value in self.pixels}

    def class_table(self, labels: Labels) -> dict[int, int]:
        """The class of each value, or `VOID`."""
        if self.names:
            return {value: self._class_named(self.names[value], labels) for value in self.pixels}
        own = labels.conflicting(self.classes)
        return {value: self._class_of(label, labels, own) for value, label in self.labels(labels).items()}

    def stray(self, labels: Labels) -> Counter[Rgb]:
        """The pixel count of each unknown colour. These pixels are ignored."""
        colours, stray = self.colours(labels), Counter[Rgb]()
        for value, label in self.labels(labels).items() if colours else ():
            if label is None:
                stray[colours[value]] += self.pixels[value]
        return stray

    def has_known_colours(self, labels: Labels) -> bool:
        return self.stray(labels).total() <= _MAX_STRAY * sum(self.pixels.values())

    def class_pixels(self, labels: Labels) -> Counter[int]:
        """The pixels of each class and of `VOID`. The range is checked once `labels` has its classes."""
        if not self.has_known_colours(labels):
            stray = self.stray(labels)
            raise BadSample(
                f"{self.location}: {stray.total() / sum(self.pixels.values()):.0%} of it has colours of no class, "
                f"mostly {stray.most_common(1)[0][0]}. Give each class's R G B after its name in classes.txt"
            )
        pixels: Counter[int] = Counter()
        for value, index in self.class_table(labels).items():
            pixels[index] += self.pixels[value]
        if labels.count and (outside := sorted(label for label in pixels if label >= labels.count)):
            listed = ", ".join(map(str, outside[:5])) + (" and more" if len(outside) > 5 else "")
            remedy = "See --num-classes, --ignore-label and --label-map"
            if outside == [labels.count]:
                remedy = f"If it is void, pass --ignore-label {listed}; if the classes count from 1, list a name for 0"
            raise BadSample(
                f"{self.location}: has the label {listed}, outside the classes 0 to {labels.count - 1} and not the "
                f"ignored {labels.ignore}. {remedy}"
            )
        return pixels

    def _class_of(self, label: int | None, labels: Labels, own: ClassList | None) -> int:
        if label is None or label == NO_DATA or (label == self.nodata and 0 < labels.count <= labels.class_of(label)):
            return VOID
        if label < 0 and label != labels.ignore:
            raise BadSample(f"{self.location}: has the label {label}. If it marks void, pass --ignore-label {label}")
        if own is not None and 0 <= label < len(own.names):
            return self._class_named(own.names[label], labels)
        if self.classes and len(self.classes.names) <= label < labels.count and not labels.label_map:
            own = self.classes  # this label is a class of other data
        if own is not None and label != labels.ignore:
            raise BadSample(f"{self.location}: has the label {label}, which {own.location} does not list")
        return labels.class_of(label)

    def _class_named(self, name: str, labels: Labels) -> int:
        if (index := labels.class_named(name)) is None:
            known = ", ".join(labels.names[:8]) + (" and more" if labels.count > 8 else "")
            raise BadSample(
                f"{self.location}: has the class {name!r}, and the classes are {known}. "
                "Correct the name, or give the right names with --classes FILE"
            )
        return index
