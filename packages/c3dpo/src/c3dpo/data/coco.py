"""COCO keypoints: a file of annotations, or a detector's bare list of results."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accelvision_common.data.images import BadSample
from accelvision_common.errors import require
from c3dpo.config import Bones
from c3dpo.data.keypoints import Keypoints, Reading, Sample, collect, numbers, texts
from c3dpo.data.skeletons import bones_from_pairs

_CLIP_KEYS = ("video_id", "vid_id")  # of an image, in the video data sets that use this format


@dataclass(frozen=True)
class _Category:
    """Each category has its own run of slots among the points."""

    slots: range
    names: tuple[str, ...] = ()
    bones: Bones = ()


def read_coco(document: Mapping[str, Any], source: object, reading: Reading) -> Keypoints:
    listed = _objects(document, "annotations", source)
    annotations = {row: entry for row, entry in enumerate(listed) if not _is_empty(entry)}
    require(annotations, f"{source} has no annotation with keypoints. COCO's are in person_keypoints_*.json.")
    if skipped := len(listed) - len(annotations):
        reading.findings.warnings.append(f"{source}: {skipped} annotations are crowds or have no keypoints")
    categories = _declared(document, source) or _implied(list(annotations.values()))
    count = max(category.slots.stop for category in categories.values())
    videos = {
        _key(image.get("id")): f"video {image[key]}"
        for image in _objects(document, "images", source)
        for key in _CLIP_KEYS
        if key in image
    }

    def sample(annotation: Mapping[str, Any]) -> Sample:
        only = next(iter(categories)) if len(categories) == 1 else None
        key = _key(annotation.get("category_id", only))
        if key not in categories:
            raise BadSample(f"its category, {key}, has no keypoints in `categories`")
        slots = categories[key].slots
        values = _values(annotation)
        if len(values) != 3 * len(slots):
            raise BadSample(f"keypoints has {len(values)} numbers, and {len(slots)} points need {3 * len(slots)}")
        triples = np.zeros((count, 3))
        triples[slots] = values.reshape(-1, 3)
        mask = np.zeros(count, bool)
        mask[slots] = True
        image = _key(annotation.get("image_id"))
        clip = videos.get(image, f"image {image}" if "image_id" in annotation else "")
        return Sample(triples[:, :2], reading.confident(triples[:, 2]), class_mask=mask, clip=clip)

    ids = [_key(annotation.get("id", row)) for row, annotation in annotations.items()]
    places = [
        f"{source}, annotation {row + 1}" + (f" (id {annotation['id']})" if "id" in annotation else "")
        for row, annotation in annotations.items()
    ]
    return replace(
        collect(list(annotations.values()), places, sample, reading),
        ids=texts(ids),
        names=tuple(name for category in categories.values() for name in category.names),
        bones=tuple(bone for category in categories.values() for bone in category.bones),
    )


def _objects(document: Mapping[str, Any], name: str, source: object) -> Sequence[Mapping[str, Any]]:
    entries = document.get(name) or []
    require(
        isinstance(entries, list) and all(isinstance(entry, Mapping) for entry in entries),
        f"{source}: {name} must be a list of objects.",
    )
    return entries


def _key(value: object) -> str:
    """An id, the same whether it was written as 1, 1.0 or "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_empty(annotation: Mapping[str, Any]) -> bool:
    values = annotation.get("keypoints")
    unlabelled = not values or (isinstance(values, list) and not any(values))
    return unlabelled or annotation.get("iscrowd") in (1, "1")


def _values(annotation: Mapping[str, Any]) -> Any:
    values = annotation["keypoints"]
    nested = isinstance(values, list) and isinstance(values[0], list)
    return numbers(values, "keypoints", *((-1, 3) if nested else (-1,))).ravel()


def _declared(document: Mapping[str, Any], source: object) -> dict[str, _Category]:
    listed = [category for category in _objects(document, "categories", source) if category.get("keypoints")]
    categories, start = {}, 0
    for category in listed:
        title = str(category.get("name", category.get("id")))
        place = f"{source}, category {title}"
        require(isinstance(category["keypoints"], list), f"{place}: keypoints must be a list of names.")
        names = [str(name) for name in category["keypoints"]]
        bones = bones_from_pairs(category.get("skeleton") or [], names, len(names), place, first=1)
        categories[_key(category.get("id"))] = _Category(
            slots=range(start, start + len(names)),
            names=tuple(f"{title}/{name}" if len(listed) > 1 else name for name in names),
            bones=tuple((start + a, start + b) for a, b in bones),
        )
        start += len(names)
    return categories


def _implied(annotations: Sequence[Mapping[str, Any]]) -> dict[str, _Category]:
    """For results, which declare nothing: each category has as many points as most of its entries."""
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    for annotation in annotations:
        try:
            count = len(_values(annotation)) // 3
        except BadSample:  # reported when the annotation itself is read
            count = 0
        lengths[_key(annotation.get("category_id"))][count] += 1
    categories, start = {}, 0
    for key in sorted(lengths, key=lambda key: (len(key), key)):  # numbers in their own order
        categories[key] = _Category(range(start, start + lengths[key].most_common(1)[0][0]))
        start = categories[key].slots.stop
    return categories
