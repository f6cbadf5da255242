"""Pairs images with the label files that are named after them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from accelvision_common.data.files import find_files
from accelvision_common.data.splits.names import SPLIT_OF, words_of
from accelvision_common.errors import require
from accelvision_common.media.images import BadSample

# The words in which a folder of images and its folder of labels may differ.
_ROLES = re.compile(
    r"(?<![a-z])((jpeg)?images?|imgs?|pictures?|gts?|txts?|labels?|labeltxt|annotations?|anns?|jsons?|xmls?|masks?)"
    r"(?![a-z])"
)


def split_words(parts: Sequence[str]) -> frozenset[str]:
    """The splits that these folder names mention. This keeps files of equal name apart, and assigns no split."""
    return frozenset(SPLIT_OF[word] for word in words_of(" ".join(parts)) if word in SPLIT_OF)


@dataclass(frozen=True)
class Pairing:
    candidates: dict[Path, list[Path]]
    """Every image, in the order given, with the label files that are named after it."""
    orphans: list[Path]
    """Label files that belong to no image, or could belong to several."""

    def label_of(self, image: Path) -> Path:
        """The image's only label file. Raises `BadSample` if it has none or several."""
        files = self.candidates[image]
        if not files:
            raise BadSample(f"{image}: has no label file of its own")
        if len(files) > 1:
            raise BadSample(f"{image}: has several label files ({', '.join(map(str, files))}). Keep one")
        return files[0]


def pair_folders(images: Path, labels: Path, suffixes: Collection[str], affix: str = "") -> Pairing:
    """Pair the images of --images with the files of --annotations that have one of `suffixes`.

    Files pair by stem (see `pair_by_name`), or else by a leading id if that is one to one, as 21_training.tif does
    with 21_manual1.gif. Raises `UserError` if neither pairs anything. One folder may lie inside the other.
    """
    image_files, label_files = find_files(images), find_files(labels, suffixes)
    if labels != images and labels.is_relative_to(images):
        image_files = [file for file in image_files if not file.is_relative_to(labels)]
    label_files = sorted(set(label_files) - set(image_files), key=Path.as_posix)
    require(image_files, f"{images} holds no images.")
    require(label_files, f"{labels} holds no label files ({', '.join(sorted(suffixes))}) other than the images.")
    return pair_files(images, image_files, labels, label_files, affix)


def pair_files(
    image_root: Path, images: Sequence[Path], label_root: Path, labels: Sequence[Path], affix: str = ""
) -> Pairing:
    """`pair_folders` for files that have already been listed."""
    pairing = pair_by_name(image_root, images, labels, affix, label_root)
    if len(pairing.orphans) == len(labels):
        pairing = _pair_by_id(images, labels)
    require(
        len(pairing.orphans) < len(labels),
        f"The files of {image_root} and {label_root} pair neither by stem nor one to one by a leading id. Their names "
        f"are such as {', '.join(file.name for file in (*images[:2], *labels[:2]))}.",
    )
    return pairing


def pair_by_name(
    root: Path,
    images: Sequence[Path],
    labels: Sequence[Path],
    affix: str = "",
    label_root: Path | None = None,
    twins_only: bool = False,
) -> Pairing:
    """The label file of a.jpg is a.EXT or a.jpg.EXT, in any letter case. `affix` matches any extra, such as `^gt_`.

    It lies beside the image or in a twin folder, as x/labels is of x/images. Folders that have no such partner then
    pair with each other, where a name is unique among those that mention the same split, unless `twins_only`.
    `label_root` is given where the labels have a named folder of their own.
    """
    below = {folder: folder.relative_to(root).parts for folder in {file.parent for file in images}}
    label_below = {folder: folder.relative_to(label_root or root).parts for folder in {file.parent for file in labels}}
    candidates: dict[Path, list[Path]] = {image: [] for image in images}
    paired: set[Path] = set()
    places: list[Callable[[Sequence[str]], Hashable]] = [_without_roles, split_words]
    if label_root and set(label_below.values()) == {()}:  # one named folder has the labels of all sub-folders
        places = [lambda _: None] if len({_folded(image.stem) for image in images}) == len(images) else places
    for place in places[:1] if twins_only else places:
        taken = {file.parent for image, own in candidates.items() if own for file in (image, *own)}
        image_place, label_place = (
            {folder: place(parts) for folder, parts in folders.items() if folder not in taken}
            for folders in (below, label_below)
        )
        for with_suffix in (False, True, False):  # once a.jpg has a.jpg.txt, a.txt can only belong to a.png
            owners = defaultdict(list)
            for image in images:
                if image.parent in image_place and not candidates[image]:
                    owners[image_place[image.parent], _folded(image.name if with_suffix else image.stem)].append(image)
            for label in labels:
                if label.parent in label_place and label not in paired:
                    where, stem = label_place[label.parent], _folded(label.stem)
                    found = owners.get((where, stem)) or owners.get((where, re.sub(affix, "", stem)), [])
                    if len(found) == 1:
                        candidates[found[0]].append(label)
                        paired.add(label)
    return Pairing(candidates, [label for label in labels if label not in paired])


def _pair_by_id(images: Sequence[Path], labels: Sequence[Path]) -> Pairing:
    """An id is the leading words that a label shares with one image only. The rest has one length in all pairs."""
    words = {file: tuple(re.split(r"[-_. ]+", _folded(file.stem))) for file in (*images, *labels)}
    owners = defaultdict(list)
    for image in images:
        for length in range(1, len(words[image]) + 1):
            owners[words[image][:length]].append(image)
    matches = []
    for label in labels:
        length = next((n for n in range(len(words[label]), 0, -1) if words[label][:n] in owners), 0)
        if length and len(found := owners[words[label][:length]]) == 1:
            rests = words[found[0]][length:], words[label][length:]
            if not all(rest and rest[0].isdigit() for rest in rests):  # scan_1 and scan_2 are different ids
                matches.append((found[0], label, len(rests[0])))
    usual = Counter(rest for _, _, rest in matches).most_common(1)
    pairs = [(image, label) for image, label, rest in matches if rest == usual[0][0]]
    label_of = dict(pairs) if len(dict(pairs)) == len(pairs) else {}
    candidates = {image: [label_of[image]] if image in label_of else [] for image in images}
    return Pairing(candidates, sorted(set(labels) - set(label_of.values())))


def _without_roles(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, (_ROLES.sub("", part.lower()).strip("_- ") for part in parts)))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", unquote(name, errors="surrogateescape")).lower()
