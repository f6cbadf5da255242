"""An image with its labels, and a data set of them as it lies on disk."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from accelvision_common.data.annotations import AnnotatedImage
from accelvision_common.data.splits.names import UNSPLIT
from accelvision_common.media.images import BadSample, ImageFile
from refinenet.segmentation.labels import ClassList


@dataclass(frozen=True)
class Pair:
    image: ImageFile
    mask: ImageFile | AnnotatedImage
    """A file of labels, or shapes to fill."""
    classes: ClassList | None = field(default=None, compare=False)
    """The mask's own list of classes, where that may not be the model's."""

    @classmethod
    def of(cls, image: Path, mask: Path, classes: ClassList | None = None) -> "Pair":
        return cls(ImageFile(image.name, image), ImageFile(mask.name, mask), classes)


Entries = Sequence[Pair | BadSample]


def by_split(entries: Iterable[tuple[str, Pair | BadSample]]) -> dict[str, Entries]:
    splits: dict[str, list[Pair | BadSample]] = {}
    for split, entry in entries:
        splits.setdefault("train" if split == UNSPLIT else split, []).append(entry)
    return dict(splits)


@dataclass(frozen=True)
class Layout:
    splits: Mapping[str, Entries]
    """What it has of train, val and test. Data without splits is train."""
    classes: Path | ClassList | None = None
    """A file is read only if it is needed."""
    subsets: Mapping[str, Entries] = field(default_factory=dict)
    """Of PASCAL data, the training pairs of sbd and of voc."""
    has_shapes: bool = False

    @property
    def pairs(self) -> list[Pair]:
        return [entry for entries in self.splits.values() for entry in entries if isinstance(entry, Pair)]

    def with_own_classes(self, own: ClassList) -> "Layout":
        """For data whose labels are not the ones that the classes were settled from."""

        def marked(splits: Mapping[str, Entries]) -> dict[str, Entries]:
            return {
                name: [replace(one, classes=one.classes or own) if isinstance(one, Pair) else one for one in entries]
                for name, entries in splits.items()
            }

        return replace(self, splits=marked(self.splits), subsets=marked(self.subsets))
