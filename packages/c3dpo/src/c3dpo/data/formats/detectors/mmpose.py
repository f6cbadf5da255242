"""MMPose's results: its inferencer's list for an image or a video, and its demos' `meta_info` with `instance_info`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from accelvision_common.api import BadSample
from c3dpo.data.formats.detectors.detections import Detector, to_sample
from c3dpo.keypoints.reading import Reading, Sample, numbers, track_name
from c3dpo.keypoints.records import Keypoints
from c3dpo.skeletons.bones import declared_bones


def _instances(document: Any) -> list[Any] | None:
    if isinstance(document, Mapping):
        found = document.get("instances")
        return found if isinstance(found, list) else None
    matches = isinstance(document, list) and any(map(_is_instance, document))
    return document if matches else None


def _read(instance: Mapping[str, Any], reading: Reading) -> Sample:
    points = numbers(instance.get("keypoints"), "keypoints", -1, -1)
    if points.shape[1] != 2:
        raise BadSample(f"keypoints must be N x 2, and is N x {points.shape[1]}. Give the results of a 2D model")
    scores = instance.get("keypoint_scores")
    scores = None if scores is None else numbers(scores, "keypoint_scores", len(points))
    return to_sample(points, scores, track_name(instance.get("track_id")), reading)


def with_meta_info(keypoints: Keypoints, meta: Any, source: object, reading: Reading) -> Keypoints:
    """Adds the names and bones of `meta_info`."""
    listed = meta.get("keypoint_id2name") if isinstance(meta, Mapping) else None
    slots = [str(slot) for slot in range(keypoints.point_count)]
    if not isinstance(listed, Mapping) or listed.keys() != set(slots):
        return keypoints
    names = tuple(str(listed[slot]) for slot in slots)
    bones = declared_bones(meta.get("skeleton_links") or [], names, len(names), source, reading)
    return replace(keypoints, names=names, bones=bones)


def _is_instance(entry: Any) -> bool:
    """Distinguishes MMPose's instances from COCO's results, whose keypoints are flat or nested triples."""
    values = entry.get("keypoints") if isinstance(entry, Mapping) else None
    is_nested = isinstance(values, list) and bool(values) and isinstance(values[0], list)
    return is_nested and ("keypoint_scores" in entry or len(entry["keypoints"][0]) == 2)


DETECTOR = Detector("MMPose", _instances, _read)
