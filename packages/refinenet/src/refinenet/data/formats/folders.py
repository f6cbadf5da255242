"""Images and masks whose paths differ only in words such as `images` and `masks`.

That covers images/ with masks/, mmsegmentation's img_dir and ann_dir, Roboflow's NAME_mask.png, and a folder for each
sample.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from accelvision_common.api import BadSample, ImageFile
from accelvision_common.data import (
    Findings,
    ambiguous,
    assign_splits,
    find_files,
    pair_by_name,
    pair_files,
    split_words,
)
from accelvision_common.errors import UserError
from refinenet.data.class_files import find_class_file, read_class_file
from refinenet.data.naming import (
    ARRAY_SUFFIXES,
    JPEG_SUFFIXES,
    MASK_SUFFIXES,
    mask_likeness,
    mask_words,
    names_images,
    shared_name,
    without_arrays,
)
from refinenet.data.records import Entries, Pair, by_split
from refinenet.segmentation.labels import ClassList

Matches = dict[Path, list[Path]]
"""Each image with the files that could be its mask."""

_MASK_ENDING = r"_(mask|label|l)$"
_MAX_LABELS = 64  # in a file that could be a mask


def find_masks(root: Path, annotated: Collection[Path] = ()) -> Matches:
    """The images that have masks, and the others in their folders. `annotated` are images that have shapes."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in find_files(root, MASK_SUFFIXES):
        # LabelMe's export_json writes NAME.json again as a folder with an image and a mask.
        if not (annotated and Path(f"{str(file.parent).removesuffix('_json')}.json").is_file()):
            folders[file.parent].append(file)
    matches = _pair_parallel_folders(root, folders)
    used = {file for image, masks in matches.items() for file in (image, *masks)}
    mask_folders = {mask.parent for masks in matches.values() for mask in masks}
    rest = (file for folder, files in folders.items() if folder not in mask_folders for file in files)
    matches |= _pair_by_words(
        root, [file for file in rest if file not in used], by_suffix=not matches and not annotated
    )
    if matches or not annotated:  # otherwise the labels are shapes
        unannotated = {folder: files for folder, files in folders.items() if files[0] not in annotated}
        _refuse_unclear_labels(root, matches, unannotated)

    masks = {mask for own in matches.values() for mask in own}
    for folder in {image.parent for image in matches}:
        for file in folders[folder]:
            if file not in masks and file not in annotated and not mask_words(file.stem):
                matches.setdefault(file, [])
    return matches


def pair_named(images: Path, masks: Path) -> Matches:
    """Pair the files of two folders that the user has named. A sub-folder without any mask is skipped."""
    files = find_files(images)
    if masks.is_relative_to(images):
        files = [file for file in files if not file.is_relative_to(masks)]
    labels = sorted(set(find_files(masks, MASK_SUFFIXES)) - set(files), key=Path.as_posix)
    if not files or not labels:
        return {}
    found = pair_files(images, files, masks, without_arrays(labels), _MASK_ENDING).candidates
    labelled = {image.parent for image, own in found.items() if own}
    return {image: own for image, own in found.items() if image.parent in labelled}


def to_splits(matches: Matches, root: Path, findings: Findings, others: Iterable[Path] = ()) -> dict[str, Entries]:
    """Pairs, by the split that their folders name. `others` are folders of further samples below `root`."""

    @cache
    def own_classes(folder: Path) -> ClassList | None:
        """Splits that were exported one by one each have their list, and need not agree on the order."""
        file = find_class_file(*(one for one in (folder, folder.parent) if root in one.parents))
        return read_class_file(file, min_classes=1) if file else None

    def entry(image: Path, masks: Sequence[Path]) -> Pair | BadSample:
        if len(masks) == 1:
            return Pair.of(image, masks[0], own_classes(masks[0].parent))
        rivals = f"could have any of these masks ({', '.join(map(str, masks))}). Keep one"
        return BadSample(f"{image}: {rivals if masks else 'has no mask with a matching name'}")

    splits = assign_splits({*(image.parent for image in matches), *others}, root, findings)
    return by_split(
        (splits[image.parent], entry(image, matches[image])) for image in sorted(matches, key=Path.as_posix)
    )


def _pair_parallel_folders(root: Path, folders: Mapping[Path, list[Path]]) -> Matches:
    """Pair by stem, between folders of which one has more words such as `masks` in its path."""
    names = {folder: folder.relative_to(root).as_posix() for folder in folders}
    parallel = defaultdict(list)
    for folder in sorted(folders, key=lambda one: (mask_words(names[one]), "images" not in names[one].lower())):
        parallel[shared_name(Path(names[folder], "image.png"))].append(folder)
    matches: Matches = {}
    for group in parallel.values():
        count = sum(mask_words(names[folder]) == mask_words(names[group[0]]) for folder in group)
        for mask_folder in group[count:]:
            masks = without_arrays(folders[mask_folder])
            for folder in group[:count]:
                images = [one for one in folders[folder] if one not in matches and one.suffix not in ARRAY_SUFFIXES]
                pairing = pair_by_name(folder, images, masks, _MASK_ENDING, mask_folder)
                matches |= {image: own for image, own in pairing.candidates.items() if own}
                masks = pairing.orphans if len(pairing.orphans) == len(masks) else []
    return matches


def _pair_by_words(root: Path, files: Iterable[Path], by_suffix: bool) -> Matches:
    """Pair names such as 001_image.jpg and 001_mask.png and, with `by_suffix`, a.jpg and a.png."""
    groups = defaultdict(list)
    for file in files:
        groups[shared_name(file.relative_to(root))].append((mask_likeness(file.relative_to(root)), file))
    matches = {}
    for group in groups.values():
        (least, image), *others = sorted(group)
        masks = [file for likeness, file in others if likeness[0] > least[0] or (by_suffix and likeness > least)]
        if masks and image.suffix.lower() not in ARRAY_SUFFIXES:
            matches[image] = [mask for mask in masks if mask.suffix.lower() not in ARRAY_SUFFIXES] or masks
    return matches


def role_folders(image: Path, mask: Path) -> tuple[Path, Path]:
    """The highest folders in which two paths differ: images/ and masks/ for images/train/a and masks/train/a."""
    first, second = image.parent.parts, mask.parent.parts
    shared = next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    return (image.parent, mask.parent) if shared is None else (Path(*first[: shared + 1]), Path(*second[: shared + 1]))


def _refuse_unclear_labels(root: Path, matches: Matches, folders: Mapping[Path, list[Path]]) -> None:
    """Refuse data in which a folder that was not paired could be the labels, and give the flags for each choice."""
    below: dict[Path, list[Path]] = defaultdict(list)  # the files in each folder and in its sub-folders
    for folder, files in folders.items():
        for above in {folder, *folder.parents} - {root, *root.parents}:
            below[above] += files
    used = {file for image, own in matches.items() for file in (image, *own)}
    unused = {folder: below[folder] for folder in sorted(below) if used.isdisjoint(below[folder])}

    paired = defaultdict(list)  # the images of each pair of an image folder and a mask folder
    for image, candidates in matches.items():
        for mask in candidates:
            paired[role_folders(image, mask)].append(image)
    if matches:
        searched = {(images, masks): files for (images, masks), files in paired.items() if images != masks}
    else:
        searched = {(folder, folder): files for folder, files in below.items() if names_images(folder.name)}
    rivals = _rival_folders(searched, unused)
    if not rivals:
        return

    choices: dict[str, dict[Path, Path]] = defaultdict(dict)  # by name: the labels of each folder of images
    for name, images, labels in [*((masks.name, images, masks) for images, masks in paired), *rivals]:
        choices[name][images] = labels
    readings: dict[str, list[str | Path]] = {
        f"{name}/": ["--images", *own, "--annotations", *own.values()] for name, own in sorted(choices.items())
    }
    what = "several folders that could be the labels" if len(readings) > 1 else "a folder that may be the labels"
    raise ambiguous(f"{root} has {what}: {', '.join(readings)}.", readings)


def _rival_folders(
    searched: Mapping[tuple[Path, Path], list[Path]], unused: Mapping[Path, list[Path]]
) -> list[tuple[str, Path, Path]]:
    """The unused folders near each mask folder that could label its images, as (name, images, labels)."""
    nearby: dict[Path, list[Path]] = defaultdict(list)  # the unused folders one or two levels below each folder
    for folder in unused:
        nearby[folder.parent].append(folder)
        nearby[folder.parent.parent].append(folder)
    rivals = []
    for (images, masks), files in searched.items():
        found: list[Path] = []
        for folder in nearby[masks.parent]:
            name = folder.relative_to(masks.parent)
            is_apart = not folder.is_relative_to(images) and folder.parent not in found
            has_same_split = split_words(name.parts) == split_words([masks.name])
            if is_apart and has_same_split and _could_label(images, files, folder, unused[folder]):
                found.append(folder)
                rivals.append((name.as_posix(), images, folder))
    return rivals


def _could_label(image_folder: Path, images: Sequence[Path], folder: Path, files: Sequence[Path]) -> bool:
    """Whether a folder has one file with few values for at least half of these images."""
    if names_images(folder.name) and not mask_words(folder.name):
        return False
    with suppress(UserError):  # nothing pairs, or the file is not an image
        labels = [file for file in files if file.suffix.lower() not in JPEG_SUFFIXES]
        paired = [
            own[0] for own in pair_files(image_folder, images, folder, labels).candidates.values() if len(own) == 1
        ]
        return 2 * len(paired) >= len(images) and bool(mask_words(folder.name) or _has_few_values(paired[0]))
    return False


def _has_few_values(file: Path) -> bool:
    if file.suffix.lower() in ARRAY_SUFFIXES:
        return False
    image = ImageFile(file.name, file).open()
    return (image.convert("I") if image.mode.startswith("I;") else image).getcolors(_MAX_LABELS) is not None
