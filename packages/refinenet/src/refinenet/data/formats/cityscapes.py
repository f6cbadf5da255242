"""Cityscapes, whose masks have 34 labels, of which its benchmark scores 19."""

import re
from collections import defaultdict
from pathlib import Path

from accelvision_common.data import Findings, find_files, split_words
from refinenet.data.formats.folders import to_splits
from refinenet.data.records import Layout
from refinenet.segmentation.labels import IGNORE, ClassList

_SCORED = {
    7: ("road", (128, 64, 128)),
    8: ("sidewalk", (244, 35, 232)),
    11: ("building", (70, 70, 70)),
    12: ("wall", (102, 102, 156)),
    13: ("fence", (190, 153, 153)),
    17: ("pole", (153, 153, 153)),
    19: ("traffic light", (250, 170, 30)),
    20: ("traffic sign", (220, 220, 0)),
    21: ("vegetation", (107, 142, 35)),
    22: ("terrain", (152, 251, 152)),
    23: ("sky", (70, 130, 180)),
    24: ("person", (220, 20, 60)),
    25: ("rider", (255, 0, 0)),
    26: ("car", (0, 0, 142)),
    27: ("truck", (0, 0, 70)),
    28: ("bus", (0, 60, 100)),
    31: ("train", (0, 80, 100)),
    32: ("motorcycle", (0, 0, 230)),
    33: ("bicycle", (119, 11, 32)),
}
_LABELS = {
    "labelIds": [_SCORED.get(label, (IGNORE, (0, 0, 0))) for label in range(34)],
    "labelTrainIds": list(_SCORED.values()),
}
_CITYSCAPES_NAME = re.compile(r"[a-z-]+_\d{6}_\d{6}")
_WITHHELD = re.compile(r"(berlin|bielefeld|bonn|leverkusen|mainz|munich)_\d{6}_\d{6}")  # whose masks are blank
_MASK = re.compile(r"(.+)_gtFine_(labelIds|labelTrainIds)")


def from_cityscapes(root: Path, findings: Findings) -> Layout | None:
    """Read leftImg8bit and gtFine, even if each is still in the folder of its own download."""
    if not any(root.glob("gtFine*/")):
        return None
    images, masks = {}, defaultdict[str, dict[tuple[frozenset[str], str], Path]](dict)
    for file in find_files(root):
        place = split_words(file.relative_to(root).parts[:-1])
        if mask := _MASK.fullmatch(file.stem):
            masks[mask[2]][place, mask[1]] = file
        elif file.stem.endswith("_leftImg8bit") and "train_extra" not in file.parts:  # which has only coarse masks
            images[place, file.stem.removesuffix("_leftImg8bit")] = file
    kind = next((kind for kind in _LABELS if masks[kind]), None)
    if kind is None or not images:
        return None
    if withheld := [(place, name) for place, name in images if "test" in place and _WITHHELD.fullmatch(name)]:
        findings.warnings.append("the test split is not used, since Cityscapes does not publish its labels")
        for key in withheld:
            del images[key]
    labelled = {place for place, _ in masks[kind]}
    matches = {
        image: [masks[kind][key]] if key in masks[kind] else [] for key, image in images.items() if key[0] in labelled
    }
    splits = to_splits(matches, root, findings)
    # Other data may use these folders, but not Cityscapes' file names.
    if not all(_CITYSCAPES_NAME.match(name) for _, name in images):
        findings.warnings.append(f"the images of {root} are not named as Cityscapes' are, so its classes do not apply")
        return Layout(splits)
    names, colours = zip(*_LABELS[kind], strict=True)
    return Layout(splits, ClassList("Cityscapes", names, colours, is_standard=True))
