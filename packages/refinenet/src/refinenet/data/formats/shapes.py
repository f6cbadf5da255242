"""The exports of labelling tools that hold shapes instead of masks."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from accelvision_common.api import BadSample
from accelvision_common.data import Findings
from accelvision_common.data.annotations import AnnotationSet, find_annotations
from accelvision_common.errors import require
from refinenet.data.naming import named_file
from refinenet.data.records import Layout, Pair, by_split
from refinenet.segmentation.labels import ClassList

WITHOUT_REGIONS = ("dlib",)
_NOTES = {
    "box": "objects have only a bounding box, which is filled whole",
    "flat": "lines or points enclose no area, and are skipped",
    "hidden": "shapes fill no pixel: they are outside their image, too thin, or under a later shape",
}


def find_shapes(path: Path, images: Path | None = None) -> AnnotationSet | None:
    return find_annotations(path, without=WITHOUT_REGIONS, images=images)


def has_regions(found: AnnotationSet) -> bool:
    """Whether there is anything but the bounding boxes that many data sets have beside their masks."""
    for one in found.images:
        with suppress(BadSample):
            if any(shape.kind != "box" for shape in one.read().shapes):
                return True
    return False


def from_shapes(found: AnnotationSet, path: Path, findings: Findings) -> Layout:
    found.report(findings)
    if not found.images:
        raise findings.unusable(f"{path} has {found.format} files, and none of their images. Export those too.")
    splits = by_split((one.split, Pair(one.image, one)) for one in found.images)
    if path.is_file() and len(splits) == 1:  # like a list file, it becomes the split that its flag names
        splits = {"train": splits.popitem()[1]}
    names = found.class_names
    folders = (path, path.absolute().parent, *found.sources)  # LabelMe's examples keep it above the annotations
    files = (named_file(folder, "labels.txt") for folder in folders if found.format == "LabelMe")
    classes = ClassList(f"{path} ({found.format})", names) if names else next(filter(None, files), None)
    return Layout(splits, classes, has_shapes=True)


def note_shapes(shapes: Mapping[str, Counter[str]], findings: Findings) -> None:
    """Warn about shapes that are not plain regions, given the count of each kind in each annotation."""
    totals: Counter[str] = sum(shapes.values(), Counter())
    require(
        totals.keys() - _NOTES.keys() or not totals["box"],
        "The annotations hold only bounding boxes, which are for detection. Export polygons or masks.",
    )
    for kind, note in _NOTES.items():
        if totals[kind]:
            first = next(location for location, kinds in shapes.items() if kinds[kind])
            findings.warnings.append(f"{totals[kind]} {note}; the first is in {first}")
