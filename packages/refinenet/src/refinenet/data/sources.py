"""Detects the layout of --data."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

from accelvision_common.api import BadSample, ImageFile
from accelvision_common.data import Findings, Table, ambiguous, find_files, name_splits, unknown_layout
from accelvision_common.data.annotations import AnnotationSet, known_formats
from accelvision_common.errors import UserError
from refinenet.data.class_files import find_class_file
from refinenet.data.formats.benchmarks import ade20k_classes
from refinenet.data.formats.cityscapes import from_cityscapes
from refinenet.data.formats.folders import find_masks, pair_named, role_folders, to_splits
from refinenet.data.formats.lists import (
    LIST_FOLDERS,
    divide_by_ids,
    divide_by_lists,
    id_reader,
    lists_pairs,
    read_list,
    text_files,
)
from refinenet.data.formats.pascal import from_pascal, from_voc_list
from refinenet.data.formats.shapes import WITHOUT_REGIONS, find_shapes, from_shapes, has_regions
from refinenet.data.formats.ultralytics import from_ultralytics
from refinenet.data.naming import MASK_SUFFIXES
from refinenet.data.records import Layout, Pair
from refinenet.segmentation.labels import ClassList

_MASK_COLUMNS = ("mask", "label", "annotation")
_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_LAYOUTS = {
    "folders": "images/NAME.jpg with masks/NAME.png, perhaps within a folder for each split",
    "side by side": "NAME.jpg beside NAME_mask.png",
    "a list": "train.txt, or any text file, with an image's path and its mask's on each line",
    "VOC masks": "JPEGImages/NAME.jpg with SegmentationClass/NAME.png",
    "mmsegmentation": "img_dir/NAME.jpg with ann_dir/NAME.png",
    "Cityscapes": "leftImg8bit/NAME_leftImg8bit.png with gtFine/NAME_gtFine_labelIds.png",
    "Ultralytics masks": "data.yaml with masks_dir, images/train/NAME.jpg and masks/train/NAME.png",
}
_HINT = (
    "For any other layout, name its two parts: --images FOLDER --annotations FOLDER_OR_FILE. If the masks lie beside "
    "their images under other names, first move each set of them into a folder."
)
_MAX_READINGS = 6  # folders that the summary lists
_NOT_DATA = re.compile(r"\..*|__MACOSX|(readme|licen[cs]e).*", re.IGNORECASE)


def find_layouts(path: Path, start: Path | None, findings: Findings) -> list[Layout]:
    """The masks and the shapes in a folder or a file. The paths in a list are relative to `start`."""
    path = _innermost(path)
    layouts = _from_file(path, start, findings) if path.is_file() else _from_folder(path, start, findings)
    return _finish_layouts(layouts, path, [path, *filter(None, [start])], findings)


def find_named(images: Path, annotations: Path, findings: Findings) -> list[Layout]:
    """The masks or the shapes that --images and --annotations name."""
    if shapes := find_shapes(annotations, images):
        layouts = [from_shapes(shapes, annotations, findings)]
    else:
        matches = find_masks(images) if images == annotations else pair_named(images, annotations)
        layouts = [Layout(to_splits(matches, images, findings))] if matches else []
        _account_for_files([images, annotations], layouts, findings)
    return _finish_layouts(layouts, annotations, [annotations, *_parents(annotations), *_parents(images)], findings)


def _parents(path: Path) -> list[Path]:
    """The folders that may hold the class file of `path`: its parent and, above a split's folder, the next one."""
    parent = Path(os.path.normpath(path / ".."))
    return [parent, Path(os.path.normpath(parent / ".."))][: 2 if name_splits([path.name, parent.name]) else 1]


def _finish_layouts(layouts: list[Layout], path: Path, folders: Sequence[Path], findings: Findings) -> list[Layout]:
    """Report which folders hold images and masks, and attach the first class file in `folders`."""
    if not layouts:
        exports = {one.name: one.layout for one in known_formats() if one.name not in WITHOUT_REGIONS}
        raise unknown_layout(path, "segmentation data", _LAYOUTS | exports, _HINT)
    first = layouts[0]
    files = (
        (Path(one.image.location), Path(one.mask.location)) for one in first.pairs if isinstance(one.mask, ImageFile)
    )
    places = list(dict.fromkeys(role_folders(*pair) for pair in files))
    for images, masks in places if len(places) <= _MAX_READINGS else [(path, path)]:
        roles = {images: "images", masks: "masks"} if images != masks else {images: "images and their masks"}
        findings.readings |= {f"{folder}/": role for folder, role in roles.items()}
    if isinstance(first.classes, ClassList) and not first.classes.is_standard:
        return layouts
    classes = find_class_file(*folders) or first.classes or ade20k_classes(path, first)
    return [replace(first, classes=classes), *layouts[1:]]


def _innermost(path: Path) -> Path:
    """Descend through folders that hold only one folder, as downloads often do."""
    entries = [entry for entry in path.iterdir() if not _NOT_DATA.fullmatch(entry.name)] if path.is_dir() else []
    is_wrapper = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return _innermost(entries[0]) if is_wrapper and not name_splits([entries[0].name]) else path


def _from_file(path: Path, start: Path | None, findings: Findings) -> list[Layout]:
    if layout := from_ultralytics(path, findings) or from_voc_list(path):
        return [layout]
    if path.suffix.lower() in _ANNOTATION_SUFFIXES:
        return [from_shapes(shapes, path, findings)] if (shapes := find_shapes(path)) else []
    if lists_pairs(path):
        return [Layout({"train": read_list(path, start, findings)})]
    root = path.parent.parent if path.parent.name.lower() in LIST_FOLDERS else path.parent
    pairs = [Pair.of(image, masks[0]) for image, masks in find_masks(root).items() if len(masks) == 1]
    layout = Layout({"train": id_reader(pairs)(path)}, find_class_file(root))
    return [layout] if layout.pairs else []


def _from_folder(root: Path, start: Path | None, findings: Findings) -> list[Layout]:
    """Masks and shapes may lie side by side, as they do once drafts of further images have been corrected."""
    masks = from_pascal(root, findings) or from_ultralytics(root, findings) or _from_lists(root, start, findings)
    masks = masks or from_cityscapes(root, findings)
    shapes, error = None, None
    if not (masks and isinstance(masks.classes, ClassList) and masks.classes.is_standard):
        try:
            shapes = find_shapes(root)
        except UserError as caught:
            error = caught
    regions = shapes if shapes and has_regions(shapes) else None
    if masks and regions:  # these layouts list their samples, so shapes count only in other folders
        folders = {Path(one.image.location).parent for one in masks.pairs}
        others = [one for one in regions.images if Path(one.image.location).parent not in folders]
        regions = replace(regions, images=others) if others else None
    masks = masks or _from_matches(root, regions, findings)
    if masks is None:
        if error:
            raise error
        return [from_shapes(shapes, root, findings)] if shapes else []

    layouts = [masks, *([from_shapes(replace(regions, unlabelled=[]), root, findings)] if regions else [])]
    if shapes and not regions:
        findings.warnings.append(f"the {shapes.format} annotations in {root} are skipped: the masks are the labels")
    # An annotation that cannot be read matters only if it may describe images that have no mask.
    if _account_for_files([root], layouts, findings) and error:
        findings.errors.append(f"{root}: has images without masks, and annotations that cannot be used. {error}")
    return layouts


def _from_lists(root: Path, start: Path | None, findings: Findings) -> Layout | None:
    files = text_files(root)
    named = name_splits([file.name for file in files])
    if not any(lists_pairs(file) for file in files if file.name in named):
        return None
    splits = divide_by_lists(files, cache(partial(read_list, root=start, findings=findings)), findings)
    return Layout(splits) if splits else None


def _from_matches(root: Path, shapes: AnnotationSet | None, findings: Findings) -> Layout | None:
    annotated = {Path(one.image.location) for one in shapes.images} if shapes else set()
    if not (matches := find_masks(root, annotated)):
        return None
    if shapes and annotated >= matches.keys() and not find_class_file(root):
        images, masks = zip(*dict.fromkeys(role_folders(one, own[0]) for one, own in matches.items()), strict=True)
        sources = list(shapes.sources)
        readings: dict[str, list[str | Path]] = {
            "the masks": ["--images", *images, "--annotations", *masks],
            f"the {shapes.format} annotations": ["--images", *[root] * len(sources), "--annotations", *sources],
        }
        raise ambiguous(f"The images in {root} have both masks and {shapes.format} annotations.", readings)
    splits = to_splits(matches, root, findings, {image.parent for image in annotated})
    return Layout(divide_by_ids(splits["train"], root, findings) if splits.keys() == {"train"} else splits)


def _account_for_files(folders: Sequence[Path], layouts: Sequence[Layout], findings: Findings) -> list[Path]:
    """Count the images and masks that are part of no sample, and return them."""
    used = set()
    for one in chain.from_iterable(entries for layout in layouts for entries in layout.splits.values()):
        if isinstance(one, BadSample):
            used.add(str(one).partition(": ")[0])
        else:
            used.update(file.location for file in (one.image, one.mask) if isinstance(file, ImageFile))
    used = set(map(os.path.abspath, used))
    files = dict.fromkeys(file for folder in folders for file in find_files(folder, MASK_SUFFIXES))
    unused = [file for file in files if os.path.abspath(file) not in used]  # noqa: PTH100
    findings.skip(unused, "not part of any sample: a mask, an image or a list entry is missing")
    return unused


def from_table(table: Table) -> list[Pair]:
    """The column `label_names`, if there is one, names each label of a row's mask."""
    column = next((name for name in _MASK_COLUMNS if name in table.columns), _MASK_COLUMNS[0])
    table.require_columns("image", column)
    cells = table.values("label_names") if "label_names" in table.columns else [None] * len(table)
    names = [tuple(map(str, cell)) if isinstance(cell, list) else () for cell in cells]
    lists = {own: ClassList(table.location, own) for own in set(names) if own}
    rows = zip(table.images("image"), table.images(column), names, strict=True)
    return [Pair(image, mask, lists.get(own)) for image, mask, own in rows]
