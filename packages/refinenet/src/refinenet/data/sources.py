"""Finding the pictures and masks of each split: in lists, folders, VOC and SBD, or tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files, subfolder
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.splits import SPELLINGS
from accelvision_common.data.tables import Table, local_path
from accelvision_common.errors import require
from refinenet.data.lists import MASK_SUFFIXES, numbered_lines, read_list

_IMAGE_FOLDERS, _MASK_FOLDERS = ("images", "imgs"), ("masks", "labels", "annotations")
_MASK_COLUMNS = ("mask", "label", "annotation")
_MASK_ENDINGS = ("_mask", "_label", "_L")


@dataclass(frozen=True)
class Pair:
    image: ImageFile
    mask: ImageFile

    @classmethod
    def of(cls, image: Path, mask: Path) -> "Pair":
        return cls(ImageFile(image.name, image), ImageFile(mask.name, mask))


Entries = Sequence[Pair | BadSample]


@dataclass(frozen=True)
class Layout:
    splits: Mapping[str, Entries]
    """What it has of train, val and test. Data without splits is train."""
    subsets: dict[str, list[Pair]] = field(default_factory=dict)
    """Of PASCAL data, the training pairs of sbd and of voc."""
    classes: Path | None = None


def find_layout(path: Path, root: str | None, findings: Findings) -> Layout:
    """`root` is where the paths in a list start from."""
    start = local_path(root) if root else None
    classes = classes_file(path) or (classes_file(start) if start else None)
    if path.is_file():
        return Layout({"train": _from_list(path, start)}, classes=classes)
    if pascal := _from_pascal(path, classes, findings):
        return pascal
    lists = {split: file for split, names in SPELLINGS.items() if (file := _text_file(path, *names))}
    splits = {split: _from_list(file, start) for split, file in lists.items()}
    splits = splits or _from_folders(path, findings)
    require(
        splits,
        f"{path} is not segmentation data. Give a list file, a folder with train.txt or with images/ and masks/, "
        "or the root of VOC or SBD.",
    )
    return Layout(splits, classes=classes)


def _text_file(folder: Path, *stems: str) -> Path | None:
    present = {path.name.lower(): path for path in sorted(folder.glob("*.[tT][xX][tT]"))}
    return next((present[f"{stem}.txt"] for stem in stems if f"{stem}.txt" in present), None)


def classes_file(path: Path) -> Path | None:
    return _text_file(path.parent if path.is_file() else path, "classes")


def _from_list(path: Path, root: Path | None) -> Entries:
    findings = Findings()
    pairs = [Pair.of(image, mask) for image, mask in read_list(path, root, findings)]
    return [*pairs, *map(BadSample, findings.errors)]


def from_table(table: Table) -> list[Pair]:
    column = next((name for name in _MASK_COLUMNS if name in table.columns), _MASK_COLUMNS[0])
    table.require_columns("image", column)
    return [Pair(image, mask) for image, mask in zip(table.images("image"), table.images(column), strict=True)]


def _from_folders(root: Path, findings: Findings) -> dict[str, Entries]:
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
            splits[split] = _matched(pictures, labels, findings)
        elif pictures:
            findings.warnings.append(f"{pictures} has no folder of masks, and is skipped")
    return splits


def _matched(images: Path, masks: Path, findings: Findings) -> Entries:
    """Pairs by their path less its suffix. A mask's name may also end in one of `_MASK_ENDINGS`."""
    pictures, labels = _by_stem(images, IMAGE_SUFFIXES), _by_stem(masks, MASK_SUFFIXES)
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
                pairs.append(Pair.of(file, labels[name][0]))
    findings.warnings += [f"{files[0]}: has no picture" for name, files in labels.items() if name not in used]
    return pairs


def _by_stem(folder: Path, suffixes: frozenset[str]) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for file in find_files(folder, suffixes):
        files[file.relative_to(folder).with_suffix("").as_posix().lower()].append(file)
    return dict(files)


def _from_pascal(root: Path, classes: Path | None, findings: Findings) -> Layout | None:
    """VOC, SBD, or both under one root."""

    def listed(ids: Path | None, image: str, mask: str, folder: Path) -> dict[str, Pair]:
        names = [line for _, line in numbered_lines(ids)] if ids else []
        return {name: Pair.of(folder / image.format(name), folder / mask.format(name)) for name in names}

    candidates = (root / "VOCdevkit" / "VOC2012", root / "VOC2012", root)
    voc = next((folder for folder in candidates if (folder / "SegmentationClass").is_dir()), None)
    has_sbd = (root / "img").is_dir() and (root / "cls").is_dir()
    if voc is None and not has_sbd:
        return None
    subsets, val = {}, {}
    if has_sbd:
        subsets["sbd"], val = (
            listed(_text_file(root, *stems), "img/{}.jpg", "cls/{}.mat", root)
            for stems in (("train_noval", "train"), ("val",))
        )
    if voc is not None:
        ids = voc / "ImageSets" / "Segmentation"
        subsets["voc"], val = (
            listed(_text_file(ids, stem), "JPEGImages/{}.jpg", "SegmentationClass/{}.png", voc)
            for stem in ("train", "val")
        )
    if shared := subsets.get("sbd", {}).keys() & val.keys():
        findings.warnings.append(f"{len(shared)} of SBD's training pictures are left out: they are for validation")
        subsets["sbd"] = {name: pair for name, pair in subsets["sbd"].items() if name not in shared}
    train = subsets.get("sbd", {}) | subsets.get("voc", {})  # where both have a picture, VOC's mask is the finer
    splits = {split: list(pairs.values()) for split, pairs in (("train", train), ("val", val)) if pairs}
    require(splits, f"{root} has no list of ids: ImageSets/Segmentation/train.txt for VOC, or train.txt for SBD.")
    return Layout(splits, {name: list(pairs.values()) for name, pairs in subsets.items() if pairs}, classes)
