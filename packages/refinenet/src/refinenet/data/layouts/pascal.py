"""PASCAL VOC and SBD, and the exports of CVAT and LabelMe that have VOC's shape."""

import re
from collections.abc import Sequence
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files, subfolder
from accelvision_common.data.splits import SPLIT_OF
from accelvision_common.errors import require
from refinenet.data.class_files import find_class_file
from refinenet.data.labels import VOC_NAMES, ClassList
from refinenet.data.layouts.folders import by_stem
from refinenet.data.layouts.lists import numbered_lines
from refinenet.data.layouts.naming import ARRAY_SUFFIXES, named_file
from refinenet.data.pairs import Layout, Pair

_VOC = ClassList("PASCAL VOC", VOC_NAMES, is_standard=True)
_VOC_ID = re.compile(r"20(0[7-9]|1[0-2])_\d{6}")

_ById = dict[str, Pair]


def from_pascal(root: Path, findings: Findings, data_version: int) -> Layout | None:
    """VOC, SBD, or both under one root."""
    voc, has_sbd = _voc_folder(root, data_version), (root / "img").is_dir() and (root / "cls").is_dir()
    if voc is None and not has_sbd:
        return None
    subsets: dict[str, _ById] = {}
    scored: dict[str, _ById] = {}
    if has_sbd:
        subsets["sbd"], scored["val"] = (
            _as_named(_ids(named_file(root, *names)), root / "img", root / "cls", ".mat")
            for names in (("train_noval.txt", "train.txt"), ("val.txt",))
        )
    if voc is not None:
        scored = _voc_splits(voc, findings) if data_version > 1 else _voc_splits_1(voc)
        subsets["voc"] = scored.pop("train", {})
    if shared := subsets.get("sbd", {}).keys() & scored.get("val", {}).keys():
        findings.warnings.append(f"{len(shared)} of SBD's training pictures are left out: they are for validation")
        subsets["sbd"] = {name: pair for name, pair in subsets["sbd"].items() if name not in shared}
    train = subsets.get("sbd", {}) | subsets.get("voc", {})  # where both have a picture, VOC's mask is the finer
    splits = {split: list(pairs.values()) for split, pairs in {"train": train, **scored}.items() if pairs}
    require(splits, f"{root} has no list of ids: ImageSets/Segmentation/train.txt for VOC, or train.txt for SBD.")
    own = find_class_file(voc, data_version) if voc and data_version > 1 else None
    # Users give their own data VOC's folders, and even its name, but not its ids.
    ids = [name for pairs in (train, *scored.values()) for name in pairs]
    is_voc = data_version == 1 or has_sbd or all(map(_VOC_ID.fullmatch, ids))
    parts = {name: list(pairs.values()) for name, pairs in subsets.items() if pairs}
    return Layout(splits, own or (_VOC if is_voc else None), parts)


def from_id_list(file: Path, data_version: int) -> Layout | None:
    """One of the lists in ImageSets/Segmentation."""
    voc = file.absolute().parent.parent.parent
    if file.absolute().parent.parent.name != "ImageSets" or _voc_folder(voc, data_version) != voc:
        return None
    ids = _ids(file)
    classes = find_class_file(voc, data_version) or (_VOC if all(map(_VOC_ID.fullmatch, ids)) else None)
    return Layout({"train": list(_as_found(ids, voc).values())}, classes)


def _voc_folder(root: Path, data_version: int) -> Path | None:
    candidates = [root / "VOCdevkit" / "VOC2012", root / "VOC2012", root]
    candidates += sorted([*root.glob("VOCdevkit/*/"), *root.glob("VOC*/")]) if data_version > 1 else []
    return next((folder for folder in candidates if (folder / "SegmentationClass").is_dir()), None)


def _voc_splits_1(voc: Path) -> dict[str, _ById]:
    lists = {split: named_file(voc / "ImageSets" / "Segmentation", f"{split}.txt") for split in ("train", "val")}
    pictures, masks = voc / "JPEGImages", voc / "SegmentationClass"
    return {split: _as_named(_ids(file), pictures, masks, ".png") for split, file in lists.items()}


def _voc_splits(voc: Path, findings: Findings) -> dict[str, _ById]:
    """Without a training list, all that is in no other split is trained on: CVAT's default.txt, or every mask."""
    require(subfolder(voc, "JPEGImages", "images"), f"{voc} has masks, and no JPEGImages. Export the pictures too.")
    folder, masks = voc / "ImageSets" / "Segmentation", _masks(voc)
    ids: dict[str, list[str]] = {}
    for file in find_files(folder, {".txt"}) if folder.is_dir() else ():
        ids.setdefault(SPLIT_OF.get(file.stem.lower(), file.stem.lower()), []).extend(_ids(file))
    if ids.get("test") and not any(name.lower() in masks for name in ids["test"]):  # as VOC's own
        findings.warnings.append(f"the test list of {voc} has no masks, and is skipped")
        del ids["test"]
    splits = {split: ids.pop(split) for split in ("train", "val", "test") if split in ids}
    scored = {name.lower() for split in ("val", "test") for name in splits.get(split, ())}
    if "train" in splits:
        rest = ids.get("default", [])
    elif splits or ids:
        rest = [name for names in ids.values() for name in names]
    else:
        rest = [files[0].relative_to(_mask_folder(voc)).with_suffix("").as_posix() for files in masks.values()]
    splits["train"] = [*splits.get("train", ()), *(name for name in rest if name.lower() not in scored)]
    if unlisted := masks.keys() - scored - {name.lower() for name in splits["train"]}:
        findings.warnings.append(f"{len(unlisted)} masks, such as {masks[min(unlisted)][0]}, are in no list: skipped")
    return {split: _as_found(names, voc) for split, names in splits.items()}


def _mask_folder(voc: Path) -> Path:
    """Where LabelMe wrote a SegmentationClassPNG, its SegmentationClass holds arrays."""
    return subfolder(voc, "SegmentationClassPNG") or voc / "SegmentationClass"


def _masks(voc: Path) -> dict[str, list[Path]]:
    return by_stem(_mask_folder(voc), ARRAY_SUFFIXES) | by_stem(_mask_folder(voc), IMAGE_SUFFIXES)


def _ids(file: Path | None) -> list[str]:
    return [line for _, line in numbered_lines(file)] if file else []


def _as_named(ids: Sequence[str], pictures: Path, masks: Path, suffix: str) -> _ById:
    return {name: Pair.of(pictures / f"{name}.jpg", masks / f"{name}{suffix}") for name in ids}


def _as_found(ids: Sequence[str], voc: Path) -> _ById:
    """With whatever suffix the files have. One that is missing keeps VOC's, and is reported when it is read."""
    folder = subfolder(voc, "JPEGImages", "images") or voc / "JPEGImages"
    pictures, masks = by_stem(folder, IMAGE_SUFFIXES), _masks(voc)

    def file(usual: Path, found: Sequence[Path]) -> Path:
        return found[0] if len(found) == 1 else usual

    return {
        name: Pair.of(
            file(folder / f"{name}.jpg", pictures.get(name.lower(), ())),
            file(_mask_folder(voc) / f"{name}.png", masks.get(name.lower(), ())),
        )
        for name in (written.replace("\\", "/") for written in ids)
    }
