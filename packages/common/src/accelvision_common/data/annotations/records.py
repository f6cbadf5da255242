"""The records that every annotation format is read into.

Coordinates are (x, y) in pixels, y down, with (0, 0) at the top left corner of the top left pixel.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.findings import Findings
from accelvision_common.media.images import ImageFile

Floats = NDArray[np.float64]
Bitmap = NDArray[np.bool_]
Size = tuple[int, int]
"""Width and height."""
Kind = Literal["polygon", "rectangle", "box", "mask", "line", "points"]
"""A `rectangle` may be the region itself. A `box` only bounds an object."""


@dataclass(frozen=True, eq=False)
class Shape:
    """One labelled object."""

    label: str
    kind: Kind
    parts: tuple[Floats, ...]
    """Each (k, 2): the polygons of an object in pieces, a line's points, or the four corners of a rectangle, a box or
    a mask's `bitmap`, clockwise from the top left."""
    bitmap: Callable[[], Bitmap] | None = None
    """Decodes a mask, (h, w)."""
    thickness: float = 0
    """The width in pixels of a line or point in the labelling tool's own masks."""
    keypoints: Floats | None = None
    """(K, 3): x, y and visibility as the file has it: 0 for a missing point, else 1, 2 or a confidence."""
    attributes: Mapping[str, object] = field(default_factory=dict)
    """The object's other fields, such as `text`, `difficult`, `iscrowd` or `score`."""
    track_id: str | None = None
    """The track in a YOLO prediction."""
    depth: float = 0
    """A shape is drawn behind those of smaller depth. Shapes of equal depth are drawn in their order."""

    def flag(self, name: str) -> bool:
        """Whether an attribute is set, which tools write as 1, true or "True"."""
        return str(self.attributes.get(name)).strip().lower() in ("1", "1.0", "true")

    def outlines(self) -> tuple[Floats, ...]:
        """Polygons around the object, and none for lines and points. A mask's outline joins the ends of its rows."""
        if self.bitmap is None:
            return () if self.kind in ("line", "points") else self.parts
        bitmap = self.bitmap()
        rows = np.flatnonzero(bitmap.any(axis=1))
        if not len(rows):
            return ()
        left, right = bitmap[rows].argmax(axis=1), bitmap.shape[1] - bitmap[rows, ::-1].argmax(axis=1)
        ys = np.stack([rows, rows + 1], axis=1).ravel()
        down, up = (np.stack([xs.repeat(2), ys], axis=1) for xs in (right, left))
        return (np.concatenate([down, up[::-1]]) + self.parts[0][0],)


@dataclass(frozen=True, eq=False)
class Annotation:
    """The labels of one image."""

    location: str
    """The file, and the place in it, for messages."""
    shapes: tuple[Shape, ...]
    """The shapes, from back to front."""
    size: Size | None = None
    """The size of the image, if the file states it."""
    normalized: bool = False
    """Whether coordinates are still normalised to [0, 1]. `align` makes them pixels."""


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    image: ImageFile
    """If it was not found, reading it raises `BadSample` with the reason."""
    read: Callable[[], Annotation]
    """Raises `BadSample`, so that a damaged annotation does not stop the others."""
    split: str = "unsplit"
    """train, val, test or unsplit: as the format states it, or else by `splits.assign_splits`."""
    video: str | None = None
    frame: int | None = None
    """The video and the frame's number in it, where the format knows them. For `Record.video` and `video_frame`."""


@dataclass(frozen=True, eq=False)
class AnnotationSet:
    """A data set in one format."""

    format: str
    images: list[AnnotatedImage]
    class_names: tuple[str, ...] = ()
    """The declared classes in the format's order, without those that only test data declares."""
    unlabelled: list[Path] = field(default_factory=list)
    """Images that no annotation describes. They are not in `images`."""
    warnings: list[str] = field(default_factory=list)
    readings: dict[str, str] = field(default_factory=dict)
    """What each file or folder was read as."""
    sources: Sequence[Path] = ()
    """The values of --annotations that select this data: its files, or the folder of a format with one per image."""
    used: Collection[Path] = ()
    """The annotation, class and list files that were recognised."""

    def report(self, findings: Findings) -> None:
        """Add what was read as what, the warnings, and the count of unlabelled images."""
        findings.readings |= self.readings
        findings.warnings += self.warnings
        findings.skip(self.unlabelled, f"there is no {self.format} annotation", "images")
