"""A checked file, and the matching of files into pairs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from accelvision_common.api import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageRecord(Record):
    """Its `stratum` is 1 for the model's domain B, and otherwise 0.

    Its `group` is its stem, so files of equal name are held out together, in case they are a pair.
    """

    domain: str
    """A, B or AB, before --direction swaps them."""
    size: tuple[int, int]

    @property
    def shorter_side(self) -> int:
        """In pixels. For a side-by-side file, that of one half."""
        return min(self.size[0] // len(self.domain), self.size[1])


def have_same_names(records: Sequence[ImageRecord]) -> bool:
    """Whether both domains have the same stems and sizes, as unrelated numbered files may too."""
    a, b = ([(one.group, one.size) for one in records if one.stratum == stratum] for stratum in (0, 1))
    return a == b


def match_pairs(records: Sequence[ImageRecord]) -> tuple[list[ImageRecord], list[str]]:
    """The first images of all pairs followed by the second ones, and an error for each name that is no pair."""
    by_stem: dict[str, list[ImageRecord]] = defaultdict(list)
    for record in records:
        by_stem[record.group].append(record)
    pairs, errors = [], []
    for _, files in sorted(by_stem.items()):
        if error := _pairing_error(files):
            errors.append(f"{files[0].file.location}: {error}")
        else:
            pairs.append(sorted(files, key=lambda record: record.stratum))
    return [pair[side] for side in (0, 1) for pair in pairs], errors


def _pairing_error(files: Sequence[ImageRecord]) -> str | None:
    if len({record.domain for record in files}) == 1:
        return "the other domain has no usable image of this name to pair it with"
    if len(files) > 2:
        return f"{len(files)} files have this name, apart from their suffixes, so its pair is unclear"
    if files[0].size != files[1].size:
        first, second = ("{} x {} px".format(*record.size) for record in files)
        return f"is {first}, and its pair {files[1].file.location} is {second}"
    return None
