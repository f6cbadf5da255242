"""Finds the images of each split and their labels: in folders, lists, annotation files or tables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.findings import Findings
from accelvision_common.data.layouts import ambiguous, unknown_layout
from accelvision_common.data.pairing import Pairing, pair_by_name, pair_files
from accelvision_common.data.splits.names import UNSPLIT, assign_splits, name_splits
from accelvision_common.data.tables import Table
from accelvision_common.errors import UserError, require
from accelvision_common.media.images import BadSample, ImageFile
from face3d.data.companions import LABEL_SUFFIXES, LANDMARKS, MASKS, Companions, paired
from face3d.data.formats.annotated import find_annotated
from face3d.data.formats.lists import from_list
from face3d.data.points import MAT, PTS
from face3d.data.records import Entry, Listing, label_in_cell, label_in_file
from face3d.geometry.landmarks import COUNT

MIN_PEOPLE = 10
"""Fewer folders are more likely to be sources, such as 300-W's four, than people."""

_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_FURTHER_FACE = re.compile(r"(?<=\d)_\d\d?$")  # 300-W's 1602308_2.jpg is of the image 1602308
_LAYOUTS = {
    "the original's": "NAME.jpg with landmarks/NAME.txt, of 68 lines `x y`. `face3d label` writes model-labelled ones",
    "300-W": "NAME.jpg with NAME.pts",
    "AFLW2000-3D": "NAME.jpg with NAME.mat",
    "dlib": "an .xml file with 68 parts in each box, and the NAME.jpg that it lists",
    "COCO": "a .json file with 68 `keypoints` or `face_kpts` in each annotation, and the NAME.jpg that it lists",
}
_HINT = "For label files in another folder, use --images DIR --annotations DIR."


def find_splits(path: Path, root: Path | None, findings: Findings) -> Mapping[str, Listing]:
    """The splits of a value of --data. `root` is where the paths in a list start from."""
    if path.is_dir():
        return _from_folder(path, findings)
    require(
        path.suffix.lower() not in {*IMAGE_SUFFIXES, PTS, MAT},
        f"{path} is one image or its label. Give its folder, with the labels in landmarks/ or in .pts files.",
    )
    if path.suffix.lower() in _ANNOTATION_SUFFIXES:
        return _from_annotations(path, None, findings)
    _refuse_wflw([path])
    return {"train": from_list(path, root, Companions())}


def from_named_parts(images: Path, annotations: Path, findings: Findings) -> Mapping[str, Listing]:
    """The splits of --images with --annotations. A folder's files of points are preferred to its annotation files."""
    require(images.is_dir(), f"--images {images} is not a folder.")
    photos = [path for path in _find_photos(images) if annotations == images or annotations not in path.parents]
    require(photos, f"--images {images} holds no images.")
    files = find_files(annotations, [*LABEL_SUFFIXES, MAT]) if annotations.is_dir() else [annotations]
    _refuse_wflw(files)
    if not annotations.is_dir():
        return _from_annotations(annotations, images, findings)
    labels = [path for path in files if _is_original_label(path)] or [one for one in files if _is(one, PTS)]
    if not labels and (annotated := find_annotated(annotations, images)):
        annotated.found.report(findings)
        return annotated.splits
    if not (labels := labels or files):
        raise unknown_layout(annotations, "landmark annotations", _LAYOUTS)
    findings.readings |= {str(images): "images", str(annotations): "their landmarks"}
    return _from_pairing(images, pair_files(images, photos, annotations, labels), findings, annotations)


def _from_annotations(path: Path, images: Path | None, findings: Findings) -> Mapping[str, Listing]:
    """A single file without splits of its own is training data, whatever its name."""
    if (annotated := find_annotated(path, images)) is None:
        raise unknown_layout(path, "images with landmarks", _LAYOUTS, _HINT)
    annotated.found.report(findings)
    return annotated.splits if len(annotated.splits) > 1 else {"train": next(iter(annotated.splits.values()))}


def _from_folder(root: Path, findings: Findings) -> Mapping[str, Listing]:
    photos, files = _find_photos(root), find_files(root, [*LABEL_SUFFIXES, MAT])
    originals = [path for path in files if _is_original_label(path)]
    labels = [path for path in files if _is(path, PTS)] or [path for path in files if _is(path, MAT)]
    pairing = pair_by_name(root, photos, labels)
    labelled = {photo for photo, own in pairing.candidates.items() if own}
    try:
        annotated = find_annotated(root)
    except UserError as error:
        if not originals and not labelled:
            raise
        findings.warnings.append(f"the files of points are read, and not the annotation file: {error}")
        annotated = None
    if annotated:
        # dlib's copy of 300-W has .pts files too, and only its XML files label the mirrored images.
        if originals or labelled - {one.image.source for one in annotated.found.images}:
            files_of_points: list[str | Path] = ["--images", root, "--annotations", root]
            raise ambiguous(
                f"{root} has both {annotated.found.format} annotations and a file of points for each image.",
                {annotated.found.format: ["--data", *annotated.found.sources], "the files of points": files_of_points},
            )
        annotated.found.report(findings)
        findings.skip(labels, f"the {annotated.found.format} annotations are read instead")
        return annotated.splits
    if originals:
        in_landmarks = [path for path in labels if _is(path, PTS) and path.parent.name.lower() in LANDMARKS]
        return _from_original(root, photos, [*originals, *in_landmarks], findings)
    if labelled or any(_is(path, PTS) for path in labels):
        return _from_pairing(root, pairing, findings, root)
    _refuse_wflw(files)
    raise unknown_layout(root, "images with landmarks", _LAYOUTS, _HINT)


def _from_original(
    root: Path, photos: Sequence[Path], labels: Sequence[Path], findings: Findings
) -> dict[str, Listing]:
    """Images with landmarks/NAME.txt. Their names start below the split's folder."""
    companions, splits = Companions(), defaultdict[str, Listing](list)
    split_of = _folder_splits(root, {photo: companions.label_of(photo) is not None for photo in photos}, findings)
    named = name_splits({photo.relative_to(root).parts[0] for photo in photos if photo.parent != root})
    below = {photo: photo.relative_to(root).parts for photo in photos if photo.parent in split_of}
    names = [("/".join(parts[parts[0] in named :]), photo) for photo, parts in below.items()]
    for photo, entry in zip(below, paired(names, companions), strict=True):
        splits[split_of[photo.parent]].append(entry)
    claimed = {companions.find(photo, LANDMARKS, [suffix]) for photo in photos for suffix in LABEL_SUFFIXES}
    for label in labels:
        if label not in claimed:
            splits[split_of.get(label.parent.parent, "train")].append(BadSample(f"{label}: has no image"))
    return splits


def _from_pairing(root: Path, pairing: Pairing, findings: Findings, label_root: Path) -> dict[str, Listing]:
    """Images with a file of points each."""
    companions, splits = Companions(), defaultdict[str, Listing](list)
    split_of = _folder_splits(root, {photo: bool(own) for photo, own in pairing.candidates.items()}, findings)
    by_folder = len({photo.parent for photo in pairing.candidates}) >= MIN_PEOPLE
    for photo in (photo for photo in pairing.candidates if photo.parent in split_of):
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
        splits[split_of[photo.parent]].append(entry)
    for label in (label for label in pairing.orphans if _is(label, PTS)):
        folder = root / label.parent.relative_to(label_root)
        splits[split_of.get(folder, "train")].append(BadSample(f"{label}: has no image"))
    findings.skip([label for label in pairing.orphans if not _is(label, PTS)], "there is no image of that name")
    return splits


def _folder_splits(root: Path, is_labelled: Mapping[Path, bool], findings: Findings) -> dict[Path, str]:
    """The split of each folder of images. Unlabelled folders outside the named splits are skipped."""
    labelled = {photo.parent for photo in is_labelled if is_labelled[photo]}
    splits = assign_splits({photo.parent for photo in is_labelled}, root, strict=False)
    splits |= assign_splits(labelled, root, findings)
    if "train" in splits.values():
        outside = {folder for folder in splits if splits[folder] == UNSPLIT} - labelled
        findings.skip([photo for photo in is_labelled if photo.parent in outside], "no labels and no split", "images")
        splits = {folder: split for folder, split in splits.items() if folder not in outside}
    if set(splits.values()) != {UNSPLIT}:  # such as 300-W's afw and ibug, beside helen/trainset
        unnamed = sorted(folder.relative_to(root).as_posix() for folder in splits if splits[folder] == UNSPLIT)
        if unnamed:
            findings.readings[", ".join(unnamed[:5]) + ", ..." * (len(unnamed) > 5)] = "training data"
    return {folder: "train" if split == UNSPLIT else split for folder, split in splits.items()}


def _find_photos(root: Path) -> list[Path]:
    return [path for path in find_files(root) if path.parent == root or path.parent.name.lower() not in MASKS]


def _is(path: Path, suffix: str) -> bool:
    return path.suffix.lower() == suffix


def _is_original_label(path: Path) -> bool:
    return _is(path, ".txt") and path.parent.name.lower() in LANDMARKS


def _refuse_wflw(files: Sequence[Path]) -> None:
    if listed := next((file for file in files if file.name.startswith("list_98pt")), None):
        raise UserError(
            f"{listed} is one of WFLW's lists, which have 98 points for each face. face3d needs iBUG's {COUNT} points, "
            "as 300-W and AFLW2000-3D have them. `face3d label` can give these images model-labelled ones."
        )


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
