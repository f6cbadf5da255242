"""An image with its labels, and the splits of a data set on disk."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from accelvision_common.api import BadSample, ImageFile
from accelvision_common.data import UNSPLIT
from accelvision_common.data.annotations import AnnotatedImage
from refinenet.segmentation.labels import ClassList


@dataclass(frozen=True)
class Pair:
    image: ImageFile
    mask: ImageFile | AnnotatedImage
    """A file of labels, or shapes to fill."""
    classes: ClassList | None = field(default=None, compare=False)
    """The mask's own class list, which may differ from the model's."""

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
    """The entries of train, val and test, where present. Data without splits counts as train."""
    classes: Path | ClassList | None = None
    """The class list, or a file that is read only if it is needed."""
    subsets: Mapping[str, Entries] = field(default_factory=dict)
    """For PASCAL data: the training pairs of sbd and of voc."""
    has_shapes: bool = False

    @property
    def pairs(self) -> list[Pair]:
        return [entry for entries in self.splits.values() for entry in entries if isinstance(entry, Pair)]

    def with_own_classes(self, own: ClassList) -> "Layout":
        """Attach this class list to every mask that has none, so that its classes are matched by name."""

        def marked(splits: Mapping[str, Entries]) -> dict[str, Entries]:
            return {
                name: [replace(one, classes=one.classes or own) if isinstance(one, Pair) else one for one in entries]
                for name, entries in splits.items()
            }

        return replace(self, splits=marked(self.splits), subsets=marked(self.subsets))
