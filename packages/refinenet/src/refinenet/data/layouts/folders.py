"""A folder of pictures with a folder of masks."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files, subfolder
from accelvision_common.data.images import BadSample
from accelvision_common.data.splits import SPELLINGS, note_outside
from refinenet.data.class_files import find_class_file, read_class_file
from refinenet.data.labels import ClassList
from refinenet.data.layouts.naming import MASK_SUFFIXES
from refinenet.data.pairs import Entries, Pair

_IMAGE_FOLDERS, _MASK_FOLDERS = ("images", "imgs"), ("masks", "labels", "annotations")
_MASK_ENDINGS = ("_mask", "_label", "_L")


def from_folders(root: Path, findings: Findings, data_version: int) -> dict[str, Entries]:
    """train/images with train/masks; images/train with masks/train; or plain images with masks."""
    images, masks = subfolder(root, *_IMAGE_FOLDERS), subfolder(root, *_MASK_FOLDERS)
    folders = {}
    for split, names in SPELLINGS.items():
        if parent := subfolder(root, *names):
            folders[split] = subfolder(parent, *_IMAGE_FOLDERS), subfolder(parent, *_MASK_FOLDERS)
        elif images and masks and (inner := subfolder(images, *names)):
            folders[split] = inner, subfolder(masks, *names)
    splits = {}
    for split, (pictures, labels) in (folders or {"train": (images, masks)}).items():
        if pictures and labels:
            own = _own_classes(labels, root) if data_version > 1 else None
            splits[split] = matched(pictures, labels, findings, data_version, own)
        elif pictures:
            findings.warnings.append(f"{pictures} has no folder of masks, and is skipped")
    if splits and folders and data_version > 1:
        note_outside(root, [folder for pair in folders.values() for folder in pair if folder], findings)
    return splits


def _own_classes(masks: Path, root: Path) -> ClassList | None:
    """Splits that were exported one by one each have their list, and need not agree on the order."""
    files = (find_class_file(folder, 2) for folder in (masks, masks.parent) if folder != root)
    return next((read_class_file(file, least=1) for file in files if file), None)


def matched(images: Path, masks: Path, findings: Findings, data_version: int, classes: ClassList | None) -> Entries:
    """Pairs by their path less its suffix. A mask's name may also end in one of `_MASK_ENDINGS`."""
    pictures, labels = by_stem(images, IMAGE_SUFFIXES), by_stem(masks, MASK_SUFFIXES - {".npy"})
    if data_version > 1:  # an array beside a picture file is a copy of it
        labels = by_stem(masks, {".npy"}) | labels
    pairs: list[Pair | BadSample] = []
    used = set()
    for stem, files in pictures.items():
        for file in files:
            names = (stem + file.suffix.lower(), stem, *(stem + ending.lower() for ending in _MASK_ENDINGS))
            name = next((name for name in names if name in labels), None)
            used.add(name)
            if name is None:
                pairs.append(BadSample(f"{file}: has no mask of the same name in {masks}"))
            elif len(labels[name]) > 1 or (len(files) > 1 and name != names[0]):
                rivals = ", ".join(rival.name for rival in (*files, *labels[name]))
                pairs.append(BadSample(f"{file}: which mask is its own is unclear among {rivals}. Rename them"))
            else:
                pairs.append(Pair.of(file, labels[name][0], classes))
    findings.warnings += [f"{files[0]}: has no picture" for name, files in labels.items() if name not in used]
    return pairs


def by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for file in find_files(folder, suffixes):
        files[file.relative_to(folder).with_suffix("").as_posix().lower()].append(file)
    return dict(files)
