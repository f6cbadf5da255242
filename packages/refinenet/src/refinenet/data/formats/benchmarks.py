"""Benchmarks in the usual folders, whose void is not 255: ADE20K's scene parsing, and CamVid in 11 classes."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from accelvision_common.io import limits, read_text
from refinenet.data.naming import named_file
from refinenet.data.records import Layout
from refinenet.segmentation.labels import IGNORE, ClassList

_ADE20K_CLASSES = 150
_CAMVID = re.compile("sky building pole road (pavement|sidewalk) tree signsymbol fence car pedestrian bicyclist")


def is_camvid(names: Sequence[str]) -> bool:
    """CamVid's void is the label after its last class. In other data, that label may mean that classes start at 1."""
    return _CAMVID.fullmatch(" ".join(re.sub(r"[\W_]", "", name.lower()) for name in names)) is not None


def ade20k_classes(root: Path, layout: Layout) -> ClassList | None:
    """ADE20K's classes, or None for other data. The last column of objectInfo150.txt has names with synonyms."""
    file = named_file(root, "objectInfo150.txt")
    images = [pair.image.name for pair in layout.pairs]
    if file is None and not (images and all(name.startswith(("ADE_train_", "ADE_val_")) for name in images)):
        return None
    rows = [line.split(maxsplit=4) for line in read_text(file, limits.ANNOTATION_BYTES).split("\n")] if file else []
    listed = {int(row[0]): row[4].strip() for row in rows if len(row) == 5 and row[0].isdecimal()}
    synonyms = [listed.get(label, f"object_{label}") for label in range(1, _ADE20K_CLASSES + 1)]
    uses = Counter(first := [text.split(",")[0] for text in synonyms])
    names = (name if uses[name] == 1 else text for name, text in zip(first, synonyms, strict=True))
    return ClassList("ADE20K", (IGNORE, *names), is_standard=True)
