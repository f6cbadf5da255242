"""Finding out how --data is laid out."""

import re
from dataclasses import replace
from pathlib import Path

from accelvision_common.data.annotations import known_formats
from accelvision_common.data.check import Findings
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.data.splits import SPLIT_OF
from accelvision_common.data.tables import Table, local_path
from refinenet.data.class_files import find_class_file
from refinenet.data.labels import ClassList
from refinenet.data.layouts.benchmarks import ade20k_classes
from refinenet.data.layouts.cityscapes import from_cityscapes
from refinenet.data.layouts.folders import from_folders
from refinenet.data.layouts.lists import divide_by_ids, lists_pairs, read_list, split_lists
from refinenet.data.layouts.pascal import from_id_list, from_pascal
from refinenet.data.layouts.shapes import WITHOUT_REGIONS, from_shapes
from refinenet.data.layouts.twins import from_twins
from refinenet.data.pairs import Layout, Pair

_MASK_COLUMNS = ("mask", "label", "annotation")
_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_LAYOUTS = {
    "folders": "images/NAME.jpg with masks/NAME.png, perhaps within a folder for each split",
    "side by side": "NAME.jpg beside NAME_mask.png",
    "a list": "train.txt, or any text file, with a picture's path and its mask's on each line",
    "VOC masks": "JPEGImages/NAME.jpg with SegmentationClass/NAME.png",
    "mmsegmentation": "img_dir/NAME.jpg with ann_dir/NAME.png",
    "Cityscapes": "leftImg8bit/NAME_leftImg8bit.png with gtFine/NAME_gtFine_labelIds.png",
}
_NOT_DATA = re.compile(r"\..*|__MACOSX|(readme|licen[cs]e).*", re.IGNORECASE)


def find_layout(path: Path, root: str | None, findings: Findings, data_version: int) -> Layout:
    """`root` is where the paths in a list start from."""
    start = local_path(root) if root else None
    path = _innermost(path) if data_version > 1 else path
    layout = (_from_file if path.is_file() else _from_folder)(path, start, findings, data_version)
    if layout is None:
        exports = {one.name: one.layout for one in known_formats() if one.name not in WITHOUT_REGIONS}
        raise unknown_layout(path, "segmentation data", _LAYOUTS | exports)
    if layout.has_shapes and isinstance(layout.classes, ClassList):
        return layout
    file = find_class_file(path, data_version) or (find_class_file(start, data_version) if start else None)
    classes = file or layout.classes or (ade20k_classes(path, layout) if data_version > 1 else None)
    return replace(layout, classes=classes)


def _innermost(path: Path) -> Path:
    """A download is often one folder within another."""
    entries = [entry for entry in path.iterdir() if not _NOT_DATA.fullmatch(entry.name)] if path.is_dir() else []
    is_wrapper = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return _innermost(entries[0]) if is_wrapper and entries[0].name.lower() not in SPLIT_OF else path


def _from_file(path: Path, start: Path | None, findings: Findings, data_version: int) -> Layout | None:
    if data_version > 1 and path.suffix.lower() in _ANNOTATION_SUFFIXES:
        return from_shapes(path, findings)
    if data_version > 1 and not lists_pairs(path):
        return from_id_list(path, data_version)
    return Layout({"train": read_list(path, start, findings, data_version)})


def _from_folder(root: Path, start: Path | None, findings: Findings, data_version: int) -> Layout | None:
    """Masks come before shapes, since where a folder has both, the masks were made from them."""
    if pascal := from_pascal(root, findings, data_version):
        return pascal
    lists = split_lists(root)
    if lists and (data_version == 1 or any(map(lists_pairs, lists.values()))):
        return Layout({split: read_list(file, start, findings, data_version) for split, file in lists.items()})
    notes = Findings()  # which concern the data only if this is its layout
    layout = Layout(from_folders(root, notes, data_version))
    if data_version > 1 and not layout.pairs:
        if other := from_cityscapes(root, findings) or from_shapes(root, findings):
            return other
        layout = from_twins(root, notes := Findings(), data_version)
        if not layout.pairs:
            return None
    findings.warnings += notes.warnings
    if data_version > 1 and layout.splits.keys() == {"train"}:
        return replace(layout, splits=divide_by_ids(layout.splits["train"], root, findings))
    return layout if layout.splits else None


def from_table(table: Table) -> list[Pair]:
    """The column `label_names`, if there is one, names each label of a row's mask."""
    column = next((name for name in _MASK_COLUMNS if name in table.columns), _MASK_COLUMNS[0])
    table.require_columns("image", column)
    cells = table.values("label_names") if "label_names" in table.columns else [None] * len(table)
    names = [tuple(map(str, cell)) if isinstance(cell, list) else () for cell in cells]
    lists = {own: ClassList(table.location, own) for own in set(names) if own}
    rows = zip(table.images("image"), table.images(column), names, strict=True)
    return [Pair(image, mask, lists.get(own)) for image, mask, own in rows]
