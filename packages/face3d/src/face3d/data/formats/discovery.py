"""Finds the images of each split and their labels, in folders, lists, annotation files or tables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from accelvision_common.api import BadSample, ImageFile
from accelvision_common.data import (
    IMAGE_SUFFIXES,
    UNSPLIT,
    Findings,
    Pairing,
    Table,
    ambiguous,
    assign_splits,
    find_files,
    name_splits,
    pair_by_name,
    pair_files,
    unknown_layout,
)
from accelvision_common.errors import UserError, require
from face3d.data.formats.annotated import find_annotated
from face3d.data.formats.lists import from_list, with_side_files
from face3d.data.labels import label_in_cell
from face3d.data.points import MAT, PTS
from face3d.data.records import Entry, Listing
from face3d.data.side_files import LABEL_SUFFIXES, LANDMARKS, MASKS, SideFiles
from face3d.geometry.landmarks import COUNT

Splits = Mapping[str, Listing]

MIN_PEOPLE = 10
"""With at least this many folders, each is taken to be a person. Fewer are more likely to be sources, as in 300-W."""

_FACE_NUMBER = re.compile(r"(?<=\d)_\d\d?$")  # 300-W's 1602308_2.jpg is the second face of the image 1602308
_LAYOUTS = {
    "the original's": "NAME.jpg with landmarks/NAME.txt, of 68 lines `x y`. `face3d label` writes model-labelled ones",
    "300-W": "NAME.jpg with NAME.pts",
    "AFLW2000-3D": "NAME.jpg with NAME.mat",
    "dlib": "an .xml file with 68 parts in each box, and the NAME.jpg that it lists",
    "COCO": "a .json file with 68 `keypoints` or `face_kpts` in each annotation, and the NAME.jpg that it lists",
}
_HINT = "For label files in another folder, use --images DIR --annotations DIR."


def find_splits(path: Path, root: Path | None, findings: Findings) -> Splits:
    """The splits of a value of --data. `root` is --data-root."""
    if path.is_dir():
        return _from_folder(path, findings)
    require(
        path.suffix.lower() not in {*IMAGE_SUFFIXES, PTS, MAT},
        f"{path} is one image or its label. Give its folder, with the labels in landmarks/ or in .pts files.",
    )
    _refuse_wflw([path])
    if path.suffix.lower() in (".json", ".xml", ".yaml", ".yml"):
        return _from_annotation_file(path, None, findings)
    return {"train": from_list(path, root)}


def from_named_parts(root: Path, annotations: Path, findings: Findings) -> Splits:
    """The splits of --images with --annotations. In a folder, point files are preferred to annotation files."""
    require(root.is_dir(), f"--images {root} is not a folder.")
    images = [path for path in _find_images(root) if annotations == root or annotations not in path.parents]
    require(images, f"--images {root} holds no images.")
    files = find_files(annotations, [*LABEL_SUFFIXES, MAT]) if annotations.is_dir() else [annotations]
    _refuse_wflw(files)
    if not annotations.is_dir():
        return _from_annotation_file(annotations, root, findings)
    originals = _original_labels(files)
    labels = originals or _having(PTS, files)
    if not labels and (annotated := find_annotated(annotations, root)):
        annotated.found.report(findings)
        return annotated.splits
    if not (labels := labels or files):
        raise unknown_layout(annotations, "landmark annotations", _LAYOUTS)
    findings.readings |= {str(root): "images", str(annotations): "their landmarks"}
    if originals and annotations == root:
        return _from_original(root, images, files, findings)
    return _from_pairing(root, pair_files(root, images, annotations, labels), annotations, findings)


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


def _from_annotation_file(path: Path, images: Path | None, findings: Findings) -> Splits:
    """A file without splits of its own is training data, whatever its name."""
    if (annotated := find_annotated(path, images)) is None:
        raise unknown_layout(path, "images with landmarks", _LAYOUTS, _HINT)
    annotated.found.report(findings)
    return annotated.splits if len(annotated.splits) > 1 else {"train": next(iter(annotated.splits.values()))}


def _from_folder(root: Path, findings: Findings) -> Splits:
    images, files = _find_images(root), find_files(root, [*LABEL_SUFFIXES, MAT])
    originals, pts_files = _original_labels(files), _having(PTS, files)
    stems = {path.stem for path in pts_files}
    labels = pts_files + [path for path in _having(MAT, files) if path.stem not in stems]
    pairing = pair_by_name(root, images, labels)
    labelled = {image for image, own in pairing.candidates.items() if own}
    try:
        annotated = find_annotated(root)
    except UserError as error:
        if not originals and not labelled:
            raise
        findings.warnings.append(f"the point files are read instead of the annotation file: {error}")
        annotated = None
    if annotated:
        found = annotated.found
        # dlib's copy of 300-W has .pts files too, but only its XML files label the mirrored images.
        if originals or labelled - {one.image.source for one in found.images}:
            raise ambiguous(
                f"{root} has both {found.format} annotations and a point file for each image.",
                {
                    found.format: ["--data", *found.sources],
                    "the point files": ["--images", root, "--annotations", root],
                },
            )
        found.report(findings)
        findings.skip(labels, f"the {found.format} annotations are read instead")
        return annotated.splits
    if originals:
        return _from_original(root, images, files, findings)
    if labelled or pts_files:
        return _from_pairing(root, pairing, root, findings)
    _refuse_wflw(files)
    raise unknown_layout(root, "images with landmarks", _LAYOUTS, _HINT)


def _from_original(root: Path, images: Sequence[Path], files: Sequence[Path], findings: Findings) -> Splits:
    """Images with landmarks/NAME.txt. Their names start below the split's folder."""
    side_files, below = SideFiles(), {image: image.relative_to(root).parts for image in images}
    split_names = name_splits({parts[0] for parts in below.values() if len(parts) > 1})
    named = [("/".join(parts[parts[0] in split_names :]), image) for image, parts in below.items()]
    used = set(map(side_files.label_of, images))
    unused = [path for path in _original_labels(files) + _having(PTS, files) if path not in used]
    claimed = {side_files.find(image, LANDMARKS, [suffix]) for image in images for suffix in LABEL_SUFFIXES}
    orphans = {
        path: path.parent.parent for path in unused if path.parent.name.lower() in LANDMARKS and path not in claimed
    }
    findings.skip([path for path in unused if path not in orphans], "the labels in landmarks/ are read instead")
    return _by_split(root, dict(zip(images, with_side_files(named, side_files), strict=True)), orphans, findings)


def _from_pairing(root: Path, pairing: Pairing, label_root: Path, findings: Findings) -> Splits:
    """Images with a point file each."""
    side_files, entries = SideFiles(), dict[Path, Entry | BadSample]()
    by_folder = len({image.parent for image in pairing.candidates}) >= MIN_PEOPLE
    for image in pairing.candidates:
        name = image.relative_to(root).as_posix()
        group = None if by_folder else _FACE_NUMBER.sub("", name.rpartition(".")[0])
        try:
            entries[image] = Entry.of_files(name, image, pairing.label_of(image), side_files.mask_of(image), group)
        except BadSample as error:
            entries[image] = error
    orphans = {label: root / label.parent.relative_to(label_root) for label in _having(PTS, pairing.orphans)}
    findings.skip([label for label in pairing.orphans if label not in orphans], "there is no image of that name")
    return _by_split(root, entries, orphans, findings)


def _by_split(
    root: Path, entries: Mapping[Path, Entry | BadSample], orphans: Mapping[Path, Path], findings: Findings
) -> Splits:
    """Groups the entries by split. `orphans` maps each label without an image to the folder that lacks it."""
    labelled = {image.parent for image, entry in entries.items() if isinstance(entry, Entry)}
    split_of = assign_splits({image.parent for image in entries}, root, strict=False)
    split_of |= assign_splits(labelled, root, findings)
    unnamed = {folder for folder, split in split_of.items() if split == UNSPLIT}
    skipped = unnamed - labelled if "train" in split_of.values() else set()
    findings.skip([image for image in entries if image.parent in skipped], "no labels and no split", "images")
    names = sorted(folder.relative_to(root).as_posix() for folder in unnamed - skipped)
    if names and len(unnamed) < len(split_of):  # such as 300-W's afw and ibug, beside helen/trainset
        findings.readings[", ".join(names[:5]) + ", ..." * (len(names) > 5)] = "training data"

    splits = defaultdict[str, Listing](list)
    kept = [(image.parent, entry) for image, entry in entries.items() if image.parent not in skipped]
    for folder, entry in kept + [(folder, BadSample(f"{label}: has no image")) for label, folder in orphans.items()]:
        splits["train" if folder in unnamed else split_of.get(folder, "train")].append(entry)
    return splits


def _find_images(root: Path) -> list[Path]:
    return [path for path in find_files(root) if path.parent == root or path.parent.name.lower() not in MASKS]


def _having(suffix: str, files: Sequence[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() == suffix]


def _original_labels(files: Sequence[Path]) -> list[Path]:
    return [path for path in _having(".txt", files) if path.parent.name.lower() in LANDMARKS]


def _refuse_wflw(files: Sequence[Path]) -> None:
    if listed := next((file for file in files if file.name.startswith("list_98pt")), None):
        raise UserError(
            f"{listed} is one of WFLW's lists, which have 98 points for each face. face3d needs iBUG's {COUNT} points, "
            "as in 300-W and AFLW2000-3D. `face3d label` can give these images model-labelled ones."
        )
