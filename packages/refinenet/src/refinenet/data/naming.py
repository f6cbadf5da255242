"""Tells images from masks by the words in their paths."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from accelvision_common.data import IMAGE_SUFFIXES, mark_used

ARRAY_SUFFIXES = frozenset({".mat", ".npy"})
MASK_SUFFIXES = IMAGE_SUFFIXES | ARRAY_SUFFIXES
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".jpe"})

_IMAGE_WORD = re.compile(r"(jpeg)?images?|imgs?|pictures?|photos?|rgb|sat|inputs?|originals?|raw|dir")
_MASK_WORD = re.compile(
    r"masks?|labels?|lbls?|annotations?|annot|anns?|gts?|ground|truths?|groundtruths?|segs?|segmentations?|targets?"
    r"|trimaps?|segmentationclass(aug)?"
)


def named_file(folder: Path, *names: str) -> Path | None:
    """The first of these files that `folder` has, in any letter case."""
    present = {path.name.lower(): path for path in sorted(folder.glob("*.*"))}
    found = [present[name.lower()] for name in names if name.lower() in present]
    mark_used(found[:1])
    return next(iter(found), None)


def _words(path: PurePath) -> list[str]:
    text = path.as_posix().lower().removesuffix(path.suffix.lower())
    text = re.sub(r"(train|val|test)annot", r"\1 annot", re.sub(r"_l$", " label", text))  # CamVid's two editions
    text = re.sub(r"\.(png|jpe?g|tiff?|bmp)$", "", text)  # a.jpg.png
    return re.findall(r"[^\W\d_]+|\d+", text)


def shared_name(path: PurePath) -> tuple[str, ...]:
    """What the paths of an image and its mask have in common."""
    return tuple(word for word in _words(path) if not _IMAGE_WORD.fullmatch(word) and not _MASK_WORD.fullmatch(word))


def mask_words(name: str) -> int:
    """How many words such as `mask` a name or a path has."""
    return sum(bool(_MASK_WORD.fullmatch(word)) for word in _words(PurePath(f"{name}.png")))


def names_images(name: str) -> bool:
    return any(_IMAGE_WORD.fullmatch(word) for word in _words(PurePath(f"{name}.png")))


def mask_likeness(path: PurePath) -> tuple[int, bool, bool]:
    """A sort key that is greater for a mask than for its image, even if the image's name also has `mask`."""
    suffix = path.suffix.lower()
    return (
        sum(bool(_MASK_WORD.fullmatch(word)) for word in _words(path)),
        suffix in ARRAY_SUFFIXES,
        suffix not in JPEG_SUFFIXES,
    )


def without_arrays(masks: Sequence[Path]) -> list[Path]:
    """Drop each array that lies beside an image file of the same stem, since it is a copy."""
    stems = {mask.with_suffix("") for mask in masks if mask.suffix.lower() not in ARRAY_SUFFIXES}
    return [mask for mask in masks if mask.suffix.lower() not in ARRAY_SUFFIXES or mask.with_suffix("") not in stems]
