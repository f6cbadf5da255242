"""A checked file, and the matching of files into pairs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from accelvision_common.data.dataset import Record
from accelvision_common.data.images import ImageFile


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture(Record):
    """Its `stratum` is 0 for the model's domain A or for both, and 1 for B."""

    domain: str
    """A, B or AB, as the data has it."""
    size: tuple[int, int]

    @property
    def stem(self) -> str:
        return stem_of(self.file)

    @property
    def shorter_side(self) -> int:
        """Of one picture, where the file holds two."""
        return min(self.size[0] // len(self.domain), self.size[1])


def stem_of(file: ImageFile) -> str:
    """The name that the two files of a pair share."""
    return str(PurePosixPath(file.name).with_suffix("")).removesuffix("_A").removesuffix("_B")


def match_pairs(records: Sequence[Picture]) -> tuple[list[Picture], list[str]]:
    """All first pictures of the pairs, then all second ones in the same order; and why each other file is in none."""
    by_stem: dict[str, list[Picture]] = defaultdict(list)
    for record in records:
        by_stem[record.stem].append(replace(record, group=record.stem))
    pairs, faults = [], []
    for _, files in sorted(by_stem.items()):
        if fault := _fault(files):
            faults.append(f"{files[0].file.location}: {fault}")
        else:
            pairs.append(sorted(files, key=lambda record: record.stratum))
    return [pair[side] for side in (0, 1) for pair in pairs], faults


def _fault(files: Sequence[Picture]) -> str | None:
    if len({record.domain for record in files}) == 1:
        return "the other domain has no usable picture of this name to pair it with"
    if len(files) > 2:
        return f"{len(files)} files have this name, apart from their suffixes, so its pair is unclear"
    if files[0].size != files[1].size:
        first, second = ("{} x {} px".format(*record.size) for record in files)
        return f"is {first}, and its pair {files[1].file.location} is {second}"
    return None
