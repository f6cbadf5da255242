"""Pairing pictures with the label files that are named after them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from accelvision_common.data.images import BadSample
from accelvision_common.data.splits import UNSPLIT, split_named_in

# Words that tell a folder of pictures from its twin with the labels.
_ROLES = re.compile(
    r"(?<![a-z])((jpeg)?images?|imgs?|pictures?|gts?|txts?|labels?|labeltxt|annotations?|anns?|jsons?|xmls?|masks?)"
    r"(?![a-z])"
)


def split_of(parts: Sequence[str]) -> str:
    """By the first word in a path that names one, as in train/images, val2017 or ch4_test_images."""
    return split_named_in(parts, UNSPLIT)


@dataclass(frozen=True)
class Pairing:
    candidates: dict[Path, list[Path]]
    """The label files that could be each picture's."""
    orphans: list[Path]
    """Label files of no picture, or of several alike."""

    def label_of(self, picture: Path) -> Path:
        files = self.candidates[picture]
        if not files:
            raise BadSample(f"{picture}: has no label file of its own")
        if len(files) > 1:
            raise BadSample(f"{picture}: has several label files ({', '.join(map(str, files))}). Keep one")
        return files[0]


def pair_by_name(root: Path, pictures: Sequence[Path], labels: Sequence[Path], affix: str = "") -> Pairing:
    """A picture a.jpg has the label file a.EXT or a.jpg.EXT, in any letter case.

    It is sought beside the picture or in its twin folder, as x/labels is of x/images; then anywhere in its split.
    `affix` is a pattern for what else a label file's name may hold, such as `^gt_`.
    """

    def twin(file: Path) -> Hashable:
        parts = (_ROLES.sub("", part.lower()).strip("_- ") for part in file.relative_to(root).parts[:-1])
        return tuple(part for part in parts if part)

    def split(file: Path) -> Hashable:
        return split_of(file.relative_to(root).parts[:-1])

    candidates: dict[Path, list[Path]] = {picture: [] for picture in pictures}
    places: list[Callable[[Path], Hashable]] = [twin, split]
    for place in places:
        for with_suffix in (False, True):
            owners = defaultdict(list)
            for picture in pictures:
                owners[place(picture), _folded(picture.name if with_suffix else picture.stem)].append(picture)
            taken, left = {picture for picture, files in candidates.items() if files}, []
            for label in labels:
                stem, where = _folded(label.stem), place(label)
                found = owners.get((where, stem)) or owners.get((where, re.sub(affix, "", stem)), [])
                found = [picture for picture in found if picture not in taken]
                if len(found) == 1:
                    candidates[found[0]].append(label)
                else:
                    left.append(label)
            labels = left
    return Pairing(candidates, list(labels))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
