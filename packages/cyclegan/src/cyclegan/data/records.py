"""A checked file, and the matching of files into pairs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from accelvision_common.data.dataset import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture(Record):
    """Its `stratum` is 0 for the model's domain A or for both, and 1 for B.

    Its `group` is its stem, so files of equal name are held out together, in case they are a pair.
    """

    domain: str
    """A, B or AB, as the data has it."""
    size: tuple[int, int]

    @property
    def shorter_side(self) -> int:
        """Of one image, where the file holds two."""
        return min(self.size[0] // len(self.domain), self.size[1])


def have_same_names(records: Sequence[Picture]) -> bool:
    """Whether both domains list the same stems with the same sizes. Unrelated numbered files do so too."""
    a, b = ([(one.group, one.size) for one in records if one.stratum == stratum] for stratum in (0, 1))
    return a == b


def match_pairs(records: Sequence[Picture]) -> tuple[list[Picture], list[str]]:
    """All first images of the pairs, then all second ones in the same order; and why each other file is in none."""
    by_stem: dict[str, list[Picture]] = defaultdict(list)
    for record in records:
        by_stem[record.group].append(record)
    pairs, faults = [], []
    for _, files in sorted(by_stem.items()):
        if fault := _fault(files):
            faults.append(f"{files[0].file.location}: {fault}")
        else:
            pairs.append(sorted(files, key=lambda record: record.stratum))
    return [pair[side] for side in (0, 1) for pair in pairs], faults


def _fault(files: Sequence[Picture]) -> str | None:
    if len({record.domain for record in files}) == 1:
        return "the other domain has no usable image of this name to pair it with"
    if len(files) > 2:
        return f"{len(files)} files have this name, apart from their suffixes, so its pair is unclear"
    if files[0].size != files[1].size:
        first, second = ("{} x {} px".format(*record.size) for record in files)
        return f"is {first}, and its pair {files[1].file.location} is {second}"
    return None
