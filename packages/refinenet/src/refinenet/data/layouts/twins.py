"""Pictures and masks whose paths differ only in words such as `img` and `mask`.

That covers mmsegmentation's img_dir and ann_dir, Roboflow's NAME_mask.png, 001_image beside 001_mask, and a folder to
each sample.
"""

from collections import defaultdict
from functools import cache
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import find_files
from accelvision_common.data.images import BadSample
from accelvision_common.data.splits import split_named_in
from refinenet.data.class_files import find_class_file, read_class_file
from refinenet.data.labels import ClassList
from refinenet.data.layouts.naming import ARRAY_SUFFIXES, MASK_SUFFIXES, mask_likeness, shared_name
from refinenet.data.pairs import Layout, Pair


def from_twins(root: Path, findings: Findings, data_version: int) -> Layout:
    groups = defaultdict(list)
    for file in find_files(root, MASK_SUFFIXES):
        groups[shared_name(file.relative_to(root))].append(file)
    pairs, unclear, single = {}, {}, []
    for files in groups.values():
        picture, *masks = sorted(files, key=lambda file: mask_likeness(file.relative_to(root)))
        masks = [mask for mask in masks if mask.suffix.lower() not in ARRAY_SUFFIXES] or masks
        if not masks or mask_likeness(picture.relative_to(root)) == mask_likeness(masks[-1].relative_to(root)):
            single += files
        elif len(masks) > 1 or picture.suffix.lower() in ARRAY_SUFFIXES:
            unclear[picture] = f"which is the picture and which its mask is unclear among {', '.join(map(str, files))}"
        else:
            pairs[picture] = masks[0]

    picture_folders, others = {picture.parent for picture in pairs}, []
    for file in single:
        if file.parent in picture_folders and not mask_likeness(Path(file.name))[0]:
            unclear[file] = "has no mask of the same name"
        else:
            others.append(file)
    if pairs and others:
        findings.warnings.append(f"{len(others)} files, such as {others[0]}, have no picture or no mask: skipped")

    @cache
    def own_classes(folder: Path) -> ClassList | None:
        file = find_class_file(folder, data_version) if folder != root else None
        return read_class_file(file, least=1) if file else None

    splits: dict[str, list[Pair | BadSample]] = defaultdict(list)
    for picture in sorted([*pairs, *unclear], key=Path.as_posix):
        splits[split_named_in(picture.relative_to(root).parts[:-1])].append(
            Pair.of(picture, pairs[picture], own_classes(pairs[picture].parent))
            if picture in pairs
            else BadSample(f"{picture}: {unclear[picture]}")
        )
    return Layout(dict(splits))
