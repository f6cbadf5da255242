"""Finding the photos of each split and their labels: in folders, lists, annotation files or tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files, subfolder
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.data.pairing import pair_by_name
from accelvision_common.data.splits import note_outside, split_folders, split_named_in
from accelvision_common.data.tables import Table
from accelvision_common.errors import UserError, require
from face3d.data.annotated import find_annotated
from face3d.data.companions import LANDMARKS, MASKS, Companions, paired
from face3d.data.lists import from_list
from face3d.data.photos import Entry, Listing, label_in_cell, label_in_file
from face3d.data.points import PTS

MIN_PEOPLE = 10
"""Fewer folders are likelier sources, such as 300-W's four, than people."""

_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_FURTHER_FACE = re.compile(r"(?:(?<=\d)_\d\d?)?(?:_mirror)?$")  # 300-W's 1602308_2.jpg is of the photo 1602308
_LAYOUTS = {
    "the original's": "NAME.jpg with landmarks/NAME.txt, of 68 lines `x y`. `face3d label` writes model-labelled ones",
    "300-W": "NAME.jpg with NAME.pts",
    "dlib": "an .xml file with 68 parts in each box, and the NAME.jpg that it lists",
    "COCO": "a .json file with 68 `keypoints` or `face_kpts` in each annotation, and the NAME.jpg that it lists",
}


def find_splits(path: Path, root: Path | None, findings: Findings, data_version: int) -> dict[str, Listing]:
    """`root` is where the paths in a list start from."""
    companions = Companions(reads_pts=data_version > 1)
    if path.is_file():
        require(
            path.suffix.lower() not in {*IMAGE_SUFFIXES, PTS},
            f"{path} is one photo or its label. Give its folder, with the labels in landmarks/ or in .pts files.",
        )
        if path.suffix.lower() not in _ANNOTATION_SUFFIXES or data_version == 1:
            return {"train": from_list(path, root, companions)}
        if found := find_annotated(path, findings):  # a single file is train, whatever its name
            return found if len(found) > 1 else {"train": next(iter(found.values()))}
        raise unknown_layout(path, "photos with landmarks", _LAYOUTS)
    if data_version > 1 and not any(map(_is_landmark_file, find_files(path, [".txt"]))):
        return _from_export(path, findings)
    folders = split_folders(path)
    splits = {split: _from_folder(folder, companions) for split, folder in folders.items()}
    if "train" not in splits and (not splits or subfolder(path, *LANDMARKS)):
        splits["train"] = _from_folder(path, companions, without=list(folders.values()))
    elif data_version > 1:
        note_outside(path, folders.values(), findings)
    return splits


def _from_export(root: Path, findings: Findings) -> dict[str, Listing]:
    """An annotation file comes before .pts files: in dlib's copy of 300-W, only it labels the mirrored photos."""
    labels = find_files(root, [PTS])
    try:
        if found := find_annotated(root, findings):
            if labels:
                findings.warnings.append(f"{len(labels)} .pts files are not read, since {root} has an annotation file")
            return found
    except UserError as error:
        if not labels:
            raise
        findings.warnings.append(f"the .pts files are read, and not the annotation file: {error}")
    if not labels:
        raise unknown_layout(root, "photos with landmarks", _LAYOUTS)
    photos = [path for path in find_files(root) if path.parent.name.lower() not in MASKS]
    pairing, companions = pair_by_name(root, photos, labels), Companions()
    by_folder = len({photo.parent for photo in photos}) >= MIN_PEOPLE
    splits = defaultdict[str, Listing](list)
    for photo in photos:
        name, mask = photo.relative_to(root).as_posix(), companions.find(photo, MASKS, IMAGE_SUFFIXES)
        try:
            entry: Entry | BadSample = Entry(
                ImageFile(name, photo),
                partial(label_in_file, pairing.label_of(photo)),
                ImageFile(name, mask) if mask else None,
                group=None if by_folder else _FURTHER_FACE.sub("", name.rpartition(".")[0]),
            )
        except BadSample as error:
            entry = error
        splits[_split_of(photo, root)].append(entry)
    for label in pairing.orphans:
        splits[_split_of(label, root)].append(BadSample(f"{label}: has no photo"))
    return splits


def _split_of(file: Path, root: Path) -> str:
    """HELEN and LFPW have a trainset and a testset."""
    return split_named_in(part.lower().removesuffix("set") for part in file.relative_to(root).parts[:-1])


def _is_landmark_file(path: Path) -> bool:
    return path.suffix.lower() != PTS and path.parent.name.lower() in LANDMARKS


def _from_folder(root: Path, companions: Companions, without: Sequence[Path] = ()) -> Listing:
    suffixes = {*IMAGE_SUFFIXES, *companions.label_suffixes}
    files = [path for path in find_files(root, suffixes) if not set(without) & set(path.parents)]
    texts = [path for path in files if path.suffix.lower() not in IMAGE_SUFFIXES]
    labels = [path for path in texts if path.parent.name.lower() in LANDMARKS]
    require(
        labels or any(path.suffix.lower() == PTS for path in texts),
        f"{root} has no landmarks: each photo x.jpg needs its 68 points in landmarks/x.txt beside it. "
        "`face3d label` writes model-labelled ones.",
    )
    photos = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and path.parent.name.lower() not in MASKS]
    listing = paired([(photo.relative_to(root).as_posix(), photo) for photo in photos], companions)
    claimed = {companions.find(photo, LANDMARKS, [suffix]) for photo in photos for suffix in companions.label_suffixes}
    return listing + [BadSample(f"{path}: has no photo") for path in labels if path not in claimed]


def from_table(table: Table) -> list[Entry]:
    table.require_columns("image", "landmarks")
    masks: Sequence[ImageFile | None] = [None] * len(table)
    if "mask" in table.columns:
        given = table.rows.with_format("arrow")[:]["mask"].is_valid().to_pylist()
        masks = [mask if present else None for mask, present in zip(table.images("mask"), given, strict=True)]
    return [
        Entry(file, partial(label_in_cell, cell, f"the landmarks of {file.location}"), mask)
        for file, cell, mask in zip(table.images("image"), table.values("landmarks"), masks, strict=True)
    ]
