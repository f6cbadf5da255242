"""Pairs images with the annotation files that are named after them, and refuses folders that pair in several ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from accelvision_common.data import SPLIT_OF, Pairing, ambiguous, pair_by_name, split_words, words_of
from east.data.formats.per_image import AFFIX

_PREFERRED_SUFFIXES = (".txt", ".json", ".gt")


def pair(images: Sequence[Path], root: Path, labels: Sequence[Path], label_root: Path | None) -> Pairing:
    """Pair by name, without the masks and the second copies of labels that public data sets include."""
    stems = Counter(image.stem for image in images)
    images = [one for one in images if stems[one.stem] == 1 or one.parent.name.lower() not in ("mask", "masks")]
    pairing = pair_by_name(root, images, labels, AFFIX, label_root)
    for own in pairing.candidates.values():  # .txt beside .mat or .csv, and CTW1500's text_label_circum
        own[:] = [
            one for one in own if one.suffix.lower() in _PREFERRED_SUFFIXES and "_circum" not in one.parent.name
        ] or own
    return pairing


def folder_flags(pairs: Mapping[Path, Path]) -> list[str | Path]:
    return ["--images", *pairs, "--annotations", *pairs.values()]


def require_unambiguous(
    candidates: Mapping[Path, Sequence[Path]], unlabelled: Iterable[Path], orphans: Sequence[Path], root: Path
) -> None:
    """Refuse images with annotations in several folders, and unpaired folders whose files have the same names."""
    pairs = dict.fromkeys((image.parent, label.parent) for image, own in candidates.items() for label in own)
    paired = dict(list(pairs))
    contested = {image.parent for image, own in candidates.items() if len({label.parent for label in own}) > 1}
    readings: dict[str, dict[Path, Path]] = defaultdict(paired.copy)
    for images, labels in pairs:
        if images in contested:
            readings[f"the annotations in {_without_split(labels, root)}"][images] = labels

    folders_with = defaultdict(set)
    for image in unlabelled:
        if image.parent not in paired:
            folders_with[image.stem.lower()].add(image.parent)
    used = {labels for _, labels in pairs}
    sizes = Counter(label.parent for label in orphans if label.parent not in used)
    stems = ((label.parent, re.sub(AFFIX, "", label.stem.lower())) for label in orphans if label.parent in sizes)
    shared = Counter((images, labels) for labels, stem in stems for images in sorted(folders_with[stem]))
    for (images, labels), count in shared.items():
        splits = {split_words(folder.relative_to(root).parts) for folder in (images, labels)}
        if images != labels and 2 * count > sizes[labels] and len(splits - {frozenset()}) < 2:
            readings[f"the images in {_without_split(images, root)}"][images] = labels
    if readings:
        readings |= {"only the folders that pair clearly": paired} if paired and not contested else {}
        problem = f"It is not clear which folders of {root} hold the images, and which their annotations."
        raise ambiguous(problem, {name: folder_flags(folders) for name, folders in readings.items()})


def _without_split(folder: Path, root: Path) -> str:
    """The folder's name without its split word, so that it is the same for every split."""
    return " ".join(word for word in words_of(str(folder.relative_to(root))) if word not in SPLIT_OF) or "the top"
