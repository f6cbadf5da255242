"""OpenPose's JSON: an object with `people` for each frame, which `--write_json` puts in a file of its own."""

from collections.abc import Mapping
from typing import Any

from accelvision_common.api import BadSample
from c3dpo.data.formats.detectors.detections import Detector, to_sample
from c3dpo.keypoints.reading import Reading, Sample, numbers, track_name

_BODY = ("pose_keypoints_2d", "pose_keypoints")  # the second before version 1.3
_DETAILS = ("face_keypoints_2d", "hand_left_keypoints_2d", "hand_right_keypoints_2d")
_DETAILS_SKIPPED = "OpenPose's points of faces and hands are not read, only those of the body"


def _instances(document: Any) -> list[Any] | None:
    people = document.get("people") if isinstance(document, Mapping) else None
    return people if isinstance(people, list) else None


def _read(person: Mapping[str, Any], reading: Reading) -> Sample:
    name = next((name for name in _BODY if name in person), _BODY[0])
    values = numbers(person.get(name), name, -1)
    if not len(values) or len(values) % 3:
        raise BadSample(f"{name} has {len(values)} numbers, where each point needs x, y and a confidence")
    if any(person.get(name) for name in _DETAILS) and _DETAILS_SKIPPED not in reading.findings.warnings:
        reading.findings.warnings.append(_DETAILS_SKIPPED)
    triples = values.reshape(-1, 3)
    return to_sample(triples[:, :2], triples[:, 2], track_name(person.get("person_id")), reading)


DETECTOR = Detector("OpenPose", _instances, _read)
