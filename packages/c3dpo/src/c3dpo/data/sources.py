"""The splits of a folder, a file or a table, each as one `Keypoints`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import find_files
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.data.tables import Table
from accelvision_common.errors import UserError, require
from c3dpo.data.formats.arrays import Arrays, read_arrays
from c3dpo.data.formats.entries import read_entries
from c3dpo.data.formats.files import REMEDIES
from c3dpo.data.inputs import Input, Read, list_inputs
from c3dpo.data.keypoints import Keypoints, NotKeypoints, Reading, texts
from c3dpo.data.matching import joints_of, matched, require_same_order
from c3dpo.data.screening import screened

_LAYOUTS = {
    "COCO": "a .json file with `annotations` that have `keypoints`",
    "YOLO pose": "data.yaml with `kpt_shape`, images/NAME.jpg and labels/NAME.txt",
    "OpenPose, MMPose or Ultralytics": "their results, in one .json file or in one for each frame",
    "DeepLabCut": "a .csv or .h5 file, or a project with labeled-data/",
    "SLEAP": "its analysis .csv or .h5 file",
    "a wide table": "a .csv file with columns such as `nose_x` and `nose_y`",
    "arrays": "an .npz or .parquet file with `points`",
}
_ENTRY_FIELDS = ("kp_loc", "kp_vis", "class_mask", "K", "clip", "frame", "h36m_info", "p3d_info")
_LABEL_FIELDS = ("kp_loc_3d", "kp_defined")


def find_files_by_split(root: Path, findings: Findings, data_version: int = 2) -> dict[str, Read]:
    """`train`, `val` and `test`, as far as there are any. A single file is `train`, whatever its name."""
    listing = list_inputs(root, data_version, labels_only=True)
    findings.warnings += listing.warnings
    if not listing.inputs:
        hints = [f"{path}: {REMEDIES[path.suffix.lower()]}" for path in find_files(root, REMEDIES)[:1]]
        raise UserError("\n".join([str(unknown_layout(root, "keypoint data", _LAYOUTS)), *listing.warnings, *hints]))
    if root.is_file():
        return {one.split: one.read for one in listing.inputs}
    splits = defaultdict(list)
    for one in listing.inputs:
        splits[one.split].append(one)
    return {name: partial(_read_together, inputs, root) for name, inputs in splits.items()}


def read_table(table: Table, reading: Reading) -> Keypoints:
    require(len(table), f"{table.location} has no rows.")
    if "kp_loc" in table.columns:
        wanted = (*_ENTRY_FIELDS, *(_LABEL_FIELDS if reading.labels else ()))
        columns = {name: table.values(name) for name in wanted if name in table.columns}
        entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        keypoints = read_entries(entries, table.location, reading)
    else:
        keypoints = read_arrays(Arrays(table.columns, table.values, table.location), reading)
    return screened(keypoints, table.location, reading)


def _read_together(inputs: Sequence[Input], root: Path, reading: Reading) -> Keypoints:
    parts, others = {}, []
    for one in inputs:
        try:
            part = one.read(reading)
        except NotKeypoints as error:
            others.append(error)
            continue
        # A file is a clip of its own, unless it names several.
        clips = {clip: f"{one.name}:{clip}" for clip in set(part.clips)}
        parts[root / one.name] = replace(part, clips=texts(map(clips.get, part.clips)))
    if not parts:
        raise others[0]
    if others:
        reading.findings.warnings.append(f"{len(others)} files hold no keypoints, and are skipped. {others[0]}")
    path, fullest = max(parts.items(), key=lambda item: item[1].point_count)
    if reading.data_version > 1 and len(parts) > 1:
        joints = joints_of(fullest)
        for part in parts.values():
            if not (part.names and fullest.names):
                require_same_order(part, joints, path)
    first, *rest = (matched(part, fullest.names, fullest.point_count, path)[0] for part in parts.values())
    return replace(first.followed_by(rest), names=fullest.names, bones=fullest.bones)
