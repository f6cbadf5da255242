"""Recognises the format of a JSON file by its content."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelvision_common.errors import UserError
from accelvision_common.io import limits, load_json
from c3dpo.data.formats.coco import read_coco
from c3dpo.data.formats.detectors import mmpose, openpose, ultralytics
from c3dpo.data.formats.detectors.detections import Detections, Detector, read_frames
from c3dpo.data.formats.entries import read_entries
from c3dpo.data.formats.numbered import frame_numbers
from c3dpo.keypoints.reading import NotKeypoints, Reading, frame_number
from c3dpo.keypoints.records import UNKNOWN, Keypoints

_DETECTORS = (openpose.DETECTOR, mmpose.DETECTOR, ultralytics.DETECTOR)
_FRAME_BYTES = 2**20  # a larger file is not opened to see whether it holds one frame


def read_json(path: Path, reading: Reading) -> Keypoints:
    document = load_json(path)
    named = document if isinstance(document, Mapping) else {}
    if "annotations" in named:
        return read_coco(named, path, reading)
    entries: Any = named.get("data") if named else document
    fields = _fields(entries)
    if "kp_loc" in fields:
        return read_entries(entries, path, reading)
    if keypoints := _read_results(named.get("instance_info", document), path, reading):
        return mmpose.with_meta_info(keypoints, named.get("meta_info"), path, reading)
    if "keypoints" in fields:
        return read_coco({"annotations": entries}, path, reading)
    found = ", ".join(sorted(map(str, named or fields))[:8])
    raise NotKeypoints(
        f"{path} holds no keypoints{f', only {found}' if found else ''}. It needs COCO's `annotations`, OpenPose's "
        "`people`, or a list of results with `keypoints` or of entries with `kp_loc`."
    )


def detector_of(files: Sequence[Path]) -> Detector | None:
    """The detector that wrote a series of files, if they hold a frame each."""
    for file in files:
        try:
            document = load_json(file, _FRAME_BYTES)
        except UserError:
            continue
        if document != []:
            return next((detector for detector in _DETECTORS if detector.instances(document) is not None), None)
    return None


def read_frame_files(files: Sequence[Path], detector: Detector, source: Path, reading: Reading) -> Keypoints:
    """A damaged file, such as the last one of a detector that was stopped, does not stop the others."""
    numbers, frames = frame_numbers(files), []
    for file in files:
        try:
            document = load_json(file, limits.ANNOTATION_BYTES)
        except UserError as error:
            reading.findings.errors.append(str(error))
            continue
        if (instances := detector.instances(document)) is None and document != []:
            reading.findings.errors.append(f"{file}: is not a frame of {detector.name}, as the files beside it are")
        image = file.stem.removesuffix("_keypoints")
        frames.append(Detections(str(file), instances or (), numbers.get(file, UNKNOWN), image))
    return read_frames(frames, detector, source, reading)


def _read_results(document: Any, path: Path, reading: Reading) -> Keypoints | None:
    """A detector's results for one image, or a list of them for a video."""
    for detector in _DETECTORS:
        if (instances := detector.instances(document)) is not None:
            return read_frames([Detections(str(path), instances)], detector, path, reading)
        listed = [detector.instances(entry) for entry in document] if isinstance(document, list) else []
        if any(instances is not None for instances in listed):
            frames = []
            for index, (entry, instances) in enumerate(zip(document, listed, strict=True)):
                number = frame_number(entry.get("frame_id", index) if isinstance(entry, Mapping) else index)
                if instances is None and entry:
                    reading.findings.errors.append(f"{path}, entry {index + 1}: is not a frame of {detector.name}")
                frames.append(Detections(f"{path}, frame {number}", instances or (), number))
            return read_frames(frames, detector, path, reading)
    return None


def _fields(entries: Any) -> set[str]:
    listed = entries if isinstance(entries, list) else ()
    return {key for entry in listed if isinstance(entry, Mapping) for key in entry}
