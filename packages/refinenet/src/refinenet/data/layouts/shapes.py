"""The exports of labelling tools that hold shapes instead of masks."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from accelvision_common.data.annotations import find_annotations
from accelvision_common.data.check import Findings
from accelvision_common.data.splits import UNSPLIT
from accelvision_common.errors import require
from refinenet.data.labels import ClassList
from refinenet.data.layouts.naming import named_file
from refinenet.data.pairs import Layout, Pair

WITHOUT_REGIONS = ("dlib",)
_NOTES = {
    "box": "objects have only a bounding box, which is filled whole",
    "flat": "lines or points enclose no area, and are skipped",
    "hidden": "shapes fill no pixel: they are outside their picture, too thin, or under a later shape",
}


def from_shapes(path: Path, findings: Findings) -> Layout | None:
    found = find_annotations(path, without=WITHOUT_REGIONS)
    if found is None:
        return None
    findings.warnings += found.warnings
    if found.unlabelled:
        count, first = len(found.unlabelled), found.unlabelled[0]
        findings.warnings.append(f"{count} pictures, such as {first}, have no {found.format} annotation: skipped")
    if not found.images:
        raise findings.unusable(f"{path} has {found.format} files, and none of their pictures. Export those too.")
    splits: dict[str, list[Pair]] = {}
    for one in found.images:
        splits.setdefault("train" if one.split == UNSPLIT else one.split, []).append(Pair(one.image, one))
    if path.is_file() and len(splits) == 1:  # like a list file, it serves as whatever it is given as
        splits = {"train": splits.popitem()[1]}
    names = tuple(dict.fromkeys(category.name for category in found.categories))
    labels = named_file(path, "labels.txt") or named_file(path.absolute().parent, "labels.txt")
    listed = labels if found.format == "LabelMe" else None  # which its examples keep above the annotations
    return Layout(splits, ClassList(f"{path} ({found.format})", names) if names else listed, has_shapes=True)


def note_shapes(shapes: Mapping[str, Counter[str]], findings: Findings) -> None:
    """Count what is not a plain region, from the kinds of shape that each annotation has."""
    totals: Counter[str] = sum(shapes.values(), Counter())
    require(
        totals.keys() - _NOTES.keys() or not totals["box"],
        "The annotations hold only bounding boxes, which are for detection. Export polygons or masks.",
    )
    for kind, note in _NOTES.items():
        if totals[kind]:
            first = next(location for location, kinds in shapes.items() if kinds[kind])
            findings.warnings.append(f"{totals[kind]} {note}; the first is in {first}")
