"""Faces in annotation files that cover many images, such as dlib's XML and COCO's JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accelvision_common.api import BadSample
from accelvision_common.data.annotations import (
    AnnotatedImage,
    Annotation,
    AnnotationSet,
    Shape,
    find_annotations,
    read_keypoints,
    reading,
)
from accelvision_common.errors import require
from face3d.data.labels import Label
from face3d.data.records import Entry, Listing
from face3d.geometry.landmarks import COUNT, Points

_WHOLE_BODY_COUNT, _WHOLE_BODY_FACE = 133, slice(23, 91)  # in COCO-WholeBody, the face follows the body and the feet


class Annotated(NamedTuple):
    splits: dict[str, Listing]
    """An entry for each face."""
    found: AnnotationSet


def find_annotated(path: Path, images: Path | None = None) -> Annotated | None:
    """The faces in `path`, or None if it is in no known format. `images` is --images, if the parts are named."""
    found = find_annotations(path, "keypoints", images=images)
    if found is None:
        return None
    splits, counts = defaultdict[str, Listing](list), Counter[int]()
    for image in found.images:
        try:
            splits[image.split] += _entries(image, counts)
        except BadSample as error:
            splits[image.split].append(error)
    require(
        counts[COUNT] or not counts,
        f"{path} is in the format of {found.format}, and its objects have "
        f"{' or '.join(str(count or 'no') for count, _ in counts.most_common(3))} points. Faces need iBUG's {COUNT}.",
    )
    if counts[0]:
        found.warnings.append(f"{path}: {counts[0]} objects have no landmarks or are to be ignored, and are skipped")
    listings = {split: listing for split, listing in splits.items() if listing}
    return Annotated(listings, found) if listings else None


def _entries(image: AnnotatedImage, counts: Counter[int]) -> Iterator[Entry | BadSample]:
    annotation, faces = image.read(), 0
    for number, shape in enumerate(annotation.shapes, start=1):
        location = annotation.location + (f", object {number}" if len(annotation.shapes) > 1 else "")
        with reading(location):
            triples = _triples(shape)
        counts[len(triples)] += 1
        if len(triples):
            faces += 1
            file = image.image if faces == 1 else replace(image.image, name=f"{image.image.name}#{faces}")
            label, group = partial(_label, triples, annotation, location), "" if image.video else None
            yield Entry(file, label, group=group, video=image.video or "", video_frame=image.frame or 0)


def _triples(shape: Shape) -> Points:
    """The face's x, y and visibility (K, 3). K is 0 if the face is not labelled."""
    triples = shape.keypoints
    if "face_kpts" in shape.attributes and (triples is None or len(triples) != COUNT):
        is_valid = shape.flag("face_valid") or "face_valid" not in shape.attributes
        triples = read_keypoints(shape.attributes["face_kpts"]) if is_valid else None
    elif triples is None and shape.kind == "points" and len(shape.parts[0]) == COUNT:
        triples = np.insert(shape.parts[0], 2, 1, axis=1)
    elif triples is not None and len(triples) == _WHOLE_BODY_COUNT:
        triples = triples[_WHOLE_BODY_FACE]
    if triples is None or shape.flag("ignore") or shape.flag("iscrowd") or not (triples[:, 2] > 0).any():
        return np.empty((0, 3))
    return triples


def _label(triples: Points, annotation: Annotation, location: str) -> Label:
    """A hidden point is accepted if it has a position, as in COFW."""
    if len(triples) != COUNT:
        raise BadSample(f"{location}: has {len(triples)} points, and needs {COUNT}")
    points = triples[:, :2]
    missing = ~np.isfinite(points).all(axis=1) | (~(triples[:, 2] > 0) & (points <= 0).all(axis=1))
    if missing.any():
        raise BadSample(f"{location}: {missing.sum()} points are not labelled, from point {missing.argmax()} on")
    return Label(points, location, y_up=False, size=annotation.size, normalized=annotation.normalized)
