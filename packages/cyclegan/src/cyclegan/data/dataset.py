"""The pictures of two domains. A record is a file: of one domain, or with both side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from accelvision_common.data.dataset import Dataset, Source
from accelvision_common.data.images import BadSample
from accelvision_common.data.index import Rows
from accelvision_common.data.parquet import Row
from accelvision_common.data.pixel_mapping import PixelMapping
from accelvision_common.data.pixels import to_image
from accelvision_common.data.samples import Batch, Data, Samples
from accelvision_common.data.splits import UNSPLIT
from accelvision_common.data.tables import Table
from accelvision_common.drawing import contact_sheet
from accelvision_common.errors import require
from cyclegan.arguments import EvaluateArgs
from cyclegan.config import Config
from cyclegan.data.demo import write_demo_data
from cyclegan.data.records import Picture, match_pairs, stem_of
from cyclegan.data.samples import Domains, Photo, ScoredPairs, TrainingPairs
from cyclegan.data.sources import Entry, from_folders, from_table
from cyclegan.data.transforms import Preprocess, domain_channels


@dataclass(frozen=True, kw_only=True)
class TranslationData(Data):
    domains: Domains
    """Of the training data."""
    shorter_side: float
    """The median in the domain whose pictures are smaller."""


class TranslationDataset(Dataset[Config | EvaluateArgs, Entry, Picture]):
    max_held_out = 200
    any_bands = True
    domains = ("A", "B")
    min_held_out = 2  # which KID and FID need

    @property
    def _swapped(self) -> bool:
        if self.settings.direction is None:
            return bool(self.model.swapped)
        return self.settings.direction == "BtoA"

    def _matches_files(self, items: Sequence[Entry] | Sequence[Picture]) -> bool:
        """Whether these are single pictures that the user has said are pairs, now or in the model's training."""
        if len({one.domain for one in items}) < 2:
            return False
        if isinstance(self.settings, Config):
            return self.settings.paired
        a, b = ({stem_of(one.file) for one in items if one.domain == side} for side in "AB")
        return bool(self.model.paired and a & b)

    def discover(self, source: Source) -> Mapping[str, Sequence[Entry]]:
        splits = from_folders(source.path, self.settings.layout, self.data_version)
        if "train" in splits and source.split == "train" and self.purpose != "evaluate":
            splits.pop(UNSPLIT, None)  # A and B beside trainA and trainB are what those were made from
        return splits

    def from_table(self, table: Table) -> Sequence[Entry]:
        return from_table(table, self.settings.layout)

    def read(self, entries: Sequence[Entry], split: str, limit: int | None) -> list[Picture]:
        """`limit` applies to each domain."""
        if self._matches_files(entries):
            entries = sorted(entries, key=lambda entry: stem_of(entry.file))
        order = ("AB", "B", "A") if self._swapped else ("AB", "A", "B")
        chosen = [entry for domain in order for entry in [one for one in entries if one.domain == domain][:limit]]
        records = super().read(chosen, split, None)
        return [replace(one, group=one.stem) for one in records] if self._domains(records).paired else records

    def prepare(self, splits: dict[str, list[Picture]]) -> dict[str, list[Picture]]:
        for split, records in splits.items():
            if self._matches_files(records):
                splits[split], faults = match_pairs(records)
                self.findings.errors += faults
        return splits

    def select(self, records: list[Picture], rows: Rows) -> list[Picture]:
        """A pair goes where its first picture goes, whatever its second is a copy of."""
        if self._matches_files(records):
            firsts = rows[rows < len(records) // 2]
            rows = np.concatenate([firsts, firsts + len(records) // 2])
        return super().select(records, rows)

    def inspect(self, entry: Entry) -> Picture:
        facts = entry.file.facts()
        if entry.domain == "AB" and facts.size[0] < 2:
            raise BadSample(f"{entry.file.location}: too narrow to hold two pictures side by side")
        stratum = int(entry.domain == ("A" if self._swapped else "B"))
        return Picture(file=entry.file, digest=facts.digest, stratum=stratum, domain=entry.domain, size=facts.size)

    def model_mappings(self) -> Sequence[PixelMapping]:
        return self.model.mapping_a, self.model.mapping_b

    def _domains(self, records: list[Picture]) -> Domains:
        if records and records[0].domain == "AB":
            left, right = [Photo(one.file, "left") for one in records], [Photo(one.file, "right") for one in records]
            return Domains(*((right, left) if self._swapped else (left, right)), aligned=True, paired=True)
        a, b = ([one for one in records if one.stratum == stratum] for stratum in (0, 1))
        paired = [(one.stem, one.size) for one in a] == [(one.stem, one.size) for one in b]
        first, second = ([Photo(one.file) for one in domain] for domain in (a, b))
        return Domains(first, second, aligned=self._matches_files(records), paired=paired)

    def shortfall(self, records: list[Picture], split: str) -> str | None:
        domains, least = self._domains(records), 1 if split == "train" else self.min_held_out
        side, photos = min(("A", domains.a), ("B", domains.b), key=lambda domain: len(domain[1]))
        if len(photos) >= least:
            return None
        return f"has {len(photos)} usable pictures of domain {side}, and needs at least {least}"

    def fingerprint(self, records: list[Picture], split: str) -> None:
        self.findings.remember(*[one.digest for one in records] * len(records[0].domain))  # once for each half

    def describe(self, records: list[Picture]) -> str:
        domains = self._domains(records)
        return f"{len(domains.a):,} pairs" if domains.paired else f"{len(domains.a):,} of A and {len(domains.b):,} of B"

    def samples(self, records: list[Picture], split: str) -> Samples:
        domains, config = self._domains(records), self.settings
        if isinstance(config, EvaluateArgs):
            return ScoredPairs(domains, (self.model.channels_a, self.model.channels_b))
        channels, preprocess = domain_channels(config, self.pixel_mappings), Preprocess.of(config)
        if split == "train":
            return TrainingPairs(domains, channels, preprocess, config.shuffle)
        return ScoredPairs(domains, channels, preprocess if split == "val" else None)

    def build(self, splits: Mapping[str, list[Picture]]) -> TranslationData:
        sides = [[one.shorter_side for one in splits["train"] if one.stratum == stratum] for stratum in (0, 1)]
        return TranslationData(
            **vars(super().build(splits)),
            domains=self._domains(splits["train"]),
            shorter_side=min(median(of_domain) for of_domain in sides if of_domain),
        )

    def row(self, record: Picture) -> Row:
        return {"pair": record.file} if record.domain == "AB" else {"image": record.file, "domain": record.domain}

    def table(self, splits: Mapping[str, list[Picture]]) -> Iterator[Row]:
        layouts = {one.domain == "AB" for records in splits.values() for one in records}
        require(len(layouts) == 1, "One Parquet file cannot hold both layouts: pass --layout.")
        return super().table(splits)

    def draw(self, batch: Batch) -> Image.Image:
        return contact_sheet({f"domain {side}": [to_image(picture) for picture in batch[side]] for side in "AB"})

    def write_demo(self, folder: Path) -> None:
        write_demo_data(folder)
