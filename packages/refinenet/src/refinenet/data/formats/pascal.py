"""PASCAL VOC and SBD, and the exports of CVAT and LabelMe that have VOC's folders."""

import re
from pathlib import Path

from accelvision_common.data import Findings, find_files, pair_by_name, subfolder
from accelvision_common.errors import require
from refinenet.data.class_files import find_class_file
from refinenet.data.formats.lists import divide_by_lists, id_reader, numbered_lines, text_files
from refinenet.data.naming import MASK_SUFFIXES, named_file, without_arrays
from refinenet.data.records import Entries, Layout, Pair
from refinenet.segmentation.labels import VOC_NAMES, ClassList

_VOC = ClassList("PASCAL VOC", VOC_NAMES, is_standard=True)
_FOLDERS = ("img", "JPEGImages")
_VOC_ID = re.compile(r"20(0[7-9]|1[0-2])_\d{6}")


def from_pascal(root: Path, findings: Findings) -> Layout | None:
    """VOC, SBD, or both under one root."""
    candidates = [root / "VOCdevkit/VOC2012", root / "VOC2012", root]
    candidates += sorted([*root.glob("VOCdevkit/*/"), *root.glob("VOC*/")])
    voc = next((folder for folder in candidates if (folder / "SegmentationClass").is_dir()), None)
    has_sbd = (root / "img").is_dir() and (root / "cls").is_dir()
    if voc is None and not has_sbd:
        return None
    sbd = _sbd(root, "train_noval.txt", "train.txt") if has_sbd else []
    splits = _voc_splits(voc, findings) if voc else {"val": _sbd(root, "val.txt")}
    own = splits.pop("train", [])
    scored = set(_by_id(splits.get("val", ())))
    findings.skip([name for name in _by_id(sbd) if name in scored], "they are for validation", "of SBD's images")
    subsets = {"sbd": [one for name, one in _by_id(sbd).items() if name not in scored], "voc": own}
    pairs = _by_id(subsets["sbd"]) | _by_id(own)  # where both have an image, VOC's mask is finer
    train: Entries = [*pairs.values(), *(one for one in own if not isinstance(one, Pair))]
    splits = {split: entries for split, entries in {"train": train, **splits}.items() if entries}
    require(splits, f"{root} has no list of ids: ImageSets/Segmentation/train.txt for VOC, or train.txt for SBD.")
    # Other data may use VOC's folders and even its name, but not its ids.
    is_voc = has_sbd or all(_VOC_ID.fullmatch(name) for entries in splits.values() for name in _by_id(entries))
    classes = (find_class_file(voc) if voc else None) or (_VOC if is_voc else None)
    return Layout(splits, classes, {name: entries for name, entries in subsets.items() if entries})


def from_voc_list(file: Path) -> Layout | None:
    """One of the lists in ImageSets/Segmentation."""
    lists = file.absolute().parent.parent
    if lists.name != "ImageSets" or not (lists.parent / "SegmentationClass").is_dir():
        return None
    entries = id_reader(_voc_pairs(lists.parent))(file)
    is_voc = all(map(_VOC_ID.fullmatch, _by_id(entries)))
    return Layout({"train": entries}, find_class_file(lists.parent) or (_VOC if is_voc else None))


def _voc_splits(voc: Path, findings: Findings) -> dict[str, Entries]:
    """Without any list, every mask is trained on."""
    pairs, files = _voc_pairs(voc), text_files(voc / "ImageSets" / "Segmentation")
    read = id_reader(pairs)
    listed = dict.fromkeys(one for file in files for one in read(file) if isinstance(one, Pair))
    return divide_by_lists(files, read, findings) or {"train": list(listed) if files else pairs}


def _voc_pairs(voc: Path) -> list[Pair]:
    images = subfolder(voc, "JPEGImages", "images")
    require(images, f"{voc} has masks, and no JPEGImages. Export the images too.")
    assert images is not None
    masks = subfolder(voc, "SegmentationClassPNG") or voc / "SegmentationClass"  # where LabelMe keeps arrays
    found = pair_by_name(images, find_files(images), without_arrays(find_files(masks, MASK_SUFFIXES)), "", masks)
    return [Pair.of(image, own[0]) for image, own in found.candidates.items() if len(own) == 1]


def _sbd(root: Path, *names: str) -> Entries:
    ids = [line for _, line in numbered_lines(file)] if (file := named_file(root, *names)) else []
    return [Pair.of(root / "img" / f"{name}.jpg", root / "cls" / f"{name}.mat") for name in ids]


def _by_id(entries: Entries) -> dict[str, Pair]:
    """The pairs by the stem that SBD and VOC share. Images in sub-folders may share a stem, so they keep their path."""
    images = {Path(one.image.location): one for one in entries if isinstance(one, Pair)}
    return {path.stem if path.parent.name in _FOLDERS else str(path): one for path, one in images.items()}
