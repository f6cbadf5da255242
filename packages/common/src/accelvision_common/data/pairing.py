"""Pairs images with the label files that are named after them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from accelvision_common.data.files import mark_used
from accelvision_common.data.splits.names import SPLIT_OF, words_of
from accelvision_common.errors import require
from accelvision_common.media.images import BadSample

# The words in which a folder of images and its folder of labels may differ.
_ROLES = re.compile(
    r"(?<![a-z])((jpeg)?images?|imgs?|pictures?|gts?|txts?|labels?|labeltxt|annotations?|anns?|jsons?|xmls?|masks?)"
    r"(?![a-z])"
)


def split_words(parts: Sequence[str]) -> frozenset[str]:
    """The splits that these folder names mention. They only keep files of the same name apart."""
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


def pair_files(
    image_root: Path, images: Sequence[Path], label_root: Path, labels: Sequence[Path], affix: str = ""
) -> Pairing:
    """Pair the files of --images and --annotations by stem, or else by a leading id. Raises if neither pairs any."""
    pairing = pair_by_name(image_root, images, labels, affix, label_root)
    if len(pairing.orphans) == len(labels):
        pairing = _pair_by_id(images, labels)
    require(
        len(pairing.orphans) < len(labels),
        f"The files of {image_root} and {label_root} pair neither by stem nor one to one by a leading id. Their names "
        f"include {', '.join(file.name for file in (*images[:2], *labels[:2]))}.",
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

    It is beside the image or in a twin folder, as x/labels is for x/images. Unless `twins_only`, the remaining folders
    then pair within each split, where a name is unique. `label_root` is given if the labels have a folder of their own.
    """
    image_folders = {folder: folder.relative_to(root).parts for folder in {file.parent for file in images}}
    label_folders = {folder: folder.relative_to(label_root or root).parts for folder in {one.parent for one in labels}}
    places: list[Callable[[Sequence[str]], Hashable]] = [_without_roles, split_words]
    if label_root and not any(label_folders.values()) and len({_folded(one.stem) for one in images}) == len(images):
        places = [lambda _: None]  # one folder has the labels of all sub-folders
    candidates: dict[Path, list[Path]] = {image: [] for image in images}
    orphans = dict.fromkeys(labels)
    for place in places[:1] if twins_only else places:
        taken = {file.parent for image, own in candidates.items() if own for file in (image, *own)}
        image_place = {folder: place(parts) for folder, parts in image_folders.items() if folder not in taken}
        label_place = {folder: place(parts) for folder, parts in label_folders.items() if folder not in taken}
        for with_suffix in (False, True, False):  # once a.jpg has a.jpg.txt, a.txt can only belong to a.png
            owners = defaultdict(list)
            for image in (one for one in images if one.parent in image_place and not candidates[one]):
                owners[image_place[image.parent], _folded(image.name if with_suffix else image.stem)].append(image)
            for label in [one for one in orphans if one.parent in label_place]:
                where, stem = label_place[label.parent], _folded(label.stem)
                if len(found := owners[where, stem] or owners[where, re.sub(affix, "", stem)]) == 1:
                    candidates[found[0]].append(label)
                    del orphans[label]
    mark_used(set(labels).difference(orphans))
    return Pairing(candidates, list(orphans))


def _pair_by_id(images: Sequence[Path], labels: Sequence[Path]) -> Pairing:
    """Pair 21_training.tif with 21_manual1.gif. An id is the leading words that a label shares with one image only."""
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
    # In a real pair, the image's name has the usual number of words after its id.
    usual = Counter(rest for _, _, rest in matches).most_common(1)
    pairs = [(image, label) for image, label, rest in matches if rest == usual[0][0]]
    label_of = dict(pairs) if len(dict(pairs)) == len(pairs) else {}
    mark_used(label_of.values())
    candidates = {image: [label_of[image]] if image in label_of else [] for image in images}
    return Pairing(candidates, sorted(set(labels) - set(label_of.values())))


def _without_roles(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, (_ROLES.sub("", part.lower()).strip("_- ") for part in parts)))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", unquote(name, errors="surrogateescape")).lower()
