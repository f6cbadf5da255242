"""What a folder holds: its keypoint files, with a video's frames as one input, and without a tool's other files."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from accelvision_common.data.files import find_files
from accelvision_common.data.splits import UNSPLIT, split_named_in
from accelvision_common.errors import UserError, require
from c3dpo.data.formats import yolo
from c3dpo.data.formats.documents import detector_of, read_frame_files
from c3dpo.data.formats.files import HDF5_SUFFIXES, is_other_hdf5, read_file, suffix_of
from c3dpo.data.formats.numbered import series
from c3dpo.data.keypoints import Keypoints, NotKeypoints, Reading
from c3dpo.data.screening import screened

_V1_SUFFIXES = frozenset({".csv", ".gz", ".json", ".npz", ".tsv"})
_YOLO_SUFFIXES = frozenset({".txt", ".yaml", ".yml"})
ALL_SUFFIXES = _V1_SUFFIXES | HDF5_SUFFIXES | _YOLO_SUFFIXES

_OTHER_COCO_TASK = re.compile(r"(instances|captions|stuff|panoptic|image_info)_.*\.json")
_PROJECT_FOLDERS = re.compile(r"videos|training-datasets|(dlc-models|evaluation-results)(-pytorch)?")
_UNCORRECTED = re.compile(r"machinelabels.*", re.IGNORECASE)

Read = Callable[[Reading], Keypoints]


@dataclass(frozen=True)
class Input:
    """Samples that are read together, and that `predict` writes together."""

    name: str
    """A file's path within the folder. For a series of files, that without their numbers."""
    read: Read
    path: Path
    """The file, or the first of them."""
    split: str = "train"


@dataclass
class Listing:
    inputs: list[Input] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """The files that were left out, counted by cause."""

    def without(self, files: Sequence[Path], is_left_out: Callable[[Path], object], cause: str) -> list[Path]:
        left_out = [file for file in files if is_left_out(file)]
        if left_out:
            self.warnings.append(f"{len(left_out)} files, such as {left_out[0]}, are skipped: {cause}")
        return sorted({*files} - {*left_out}, key=Path.as_posix)


def list_inputs(
    root: Path, data_version: int = 2, labels_only: bool = False, files: Sequence[Path] | None = None
) -> Listing:
    """Of a file, or of a folder or its given `files`.

    With `labels_only`, a DeepLabCut project gives each frame once, and only as a person has labelled it.
    """
    listing = Listing()
    if root.is_file():
        if root.suffix.lower() not in _YOLO_SUFFIXES:
            return Listing([Input(root.name, partial(read_file, root), root)])
        _add_yolo(listing, root)
        require(
            listing.inputs,
            f"{root} has no YOLO poses. Those need `kpt_shape` in data.yaml, and in labels/NAME.txt a line for each "
            "instance: its class, its box and its keypoints. For a DeepLabCut project, give its folder.",
        )
        return listing

    suffixes = _V1_SUFFIXES | HDF5_SUFFIXES if data_version > 1 else _V1_SUFFIXES
    files = find_files(root, suffixes) if files is None else [file for file in files if file.suffix.lower() in suffixes]
    if data_version > 1:
        files = _add_frames(listing, _keypoint_files(listing, files, labels_only), root)
    listing.inputs += [_input(file, root, partial(read_file, file), file) for file in files]
    if data_version > 1:
        _add_yolo(listing, root)
    listing.inputs.sort(key=lambda one: one.name)
    return listing


def _input(path: Path, root: Path, read: Read, file: Path) -> Input:
    name = path.relative_to(root)
    return Input(name.as_posix(), read, file, split_named_in(name.parts))


def _keypoint_files(listing: Listing, files: Sequence[Path], labels_only: bool) -> list[Path]:
    coco_folders = {file.parent for file in files if file.name.startswith("person_keypoints_")}
    files = listing.without(  # by name, since they run to gigabytes
        files,
        lambda file: file.parent in coco_folders and _OTHER_COCO_TASK.fullmatch(file.name),
        "they are COCO's annotations for other tasks",
    )
    # DeepLabCut and SLEAP write each table in both forms, which is too ordinary for a warning.
    tables = {file.with_suffix("") for file in files if file.suffix.lower() == ".csv"}
    files = [file for file in files if file.suffix.lower() not in HDF5_SUFFIXES or file.with_suffix("") not in tables]
    if labels_only:
        files = _without_repeats(listing, files)
    return listing.without(
        files,
        lambda file: suffix_of(file) in HDF5_SUFFIXES and is_other_hdf5(file),
        "they are HDF5 files of neither DeepLabCut nor SLEAP",
    )


def _without_repeats(listing: Listing, files: Sequence[Path]) -> list[Path]:
    """DeepLabCut keeps the same frames in several states, of which one would be held out and another trained on."""
    files = listing.without(
        files, lambda file: _UNCORRECTED.fullmatch(file.name), "they are DeepLabCut's uncorrected machine labels"
    )
    projects = {file.parents[2] for file in files if file.match("labeled-data/*/CollectedData*")}
    files = listing.without(
        files,
        lambda file: any(above.parent in projects and _PROJECT_FOLDERS.fullmatch(above.name) for above in file.parents),
        "of a DeepLabCut project, only labeled-data is read. To use its predictions, give their own folder",
    )
    stems = {file.with_suffix("") for file in files}
    return listing.without(
        files,
        lambda file: file.with_name(f"{file.stem}_filtered") in stems,
        "DeepLabCut's filtered tracks of the same frames are read instead",
    )


def _add_frames(listing: Listing, files: Sequence[Path], root: Path) -> list[Path]:
    """Add each series of files that hold a frame each, and return the other files."""
    taken = set[Path]()
    for name, members in series(file for file in files if file.suffix.lower() == ".json").items():
        if detector := detector_of(members):
            read = partial(_screened, partial(read_frame_files, members, detector, name), name)
            listing.inputs.append(_input(name, root, read, members[0]))
            taken.update(members)
    return [file for file in files if file not in taken]


def _add_yolo(listing: Listing, root: Path) -> None:
    try:
        found = yolo.find_poses(root)
    except UserError:
        if any(map(_holds_keypoints, listing.inputs)):
            return
        raise
    if found is None:
        return
    if other := next(filter(_holds_keypoints, listing.inputs), None):  # as in a download with both kinds of labels
        listing.warnings.append(
            f"the YOLO labels in {root} are skipped, since {other.name} is read. To read them, give their own folder "
            "or their data.yaml"
        )
        return
    listing.inputs.clear()
    listing.warnings += found.warnings
    title = root.absolute().name if root.is_dir() else root.stem
    splits = defaultdict[str, list[yolo.Labels]](list)
    for split, labels in found.splits.items():
        splits["train" if split == UNSPLIT else split] += labels
    for split, labels in splits.items():
        name = f"{title}-{split}" if len(splits) > 1 else title
        read = partial(_screened, partial(yolo.read_poses, labels, found.names, root), root)
        listing.inputs.append(Input(f"{name}.txt", read, root, split))


def _holds_keypoints(one: Input) -> bool:
    try:
        one.read(Reading(min_confidence=0))
    except UserError as error:
        return not isinstance(error, NotKeypoints)
    return True


def _screened(read: Read, source: Path, reading: Reading) -> Keypoints:
    return screened(read(reading), source, reading)
