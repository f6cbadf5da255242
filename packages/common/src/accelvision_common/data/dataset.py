"""What a task says about its data. `loading` does the rest: splits, hold-out, overlap, counts and fingerprint."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

import numpy as np
from PIL import Image

from accelvision_common.config import DATA_VERSION, TrainConfig
from accelvision_common.data.check import Findings
from accelvision_common.data.holdout import MIN_GROUPS, Rows, SampleIndex, hold_out_singly, numbered
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.parquet import Row
from accelvision_common.data.pixel_mapping import PixelMapping
from accelvision_common.data.samples import Batch, Data, Samples
from accelvision_common.data.tables import Table, is_table, local_path, read_tables

Purpose = Literal["train", "check", "export", "evaluate"]


class DataSettings(Protocol):
    """What a task's `Config` and its `EvaluateArgs` have in common."""

    @property
    def data(self) -> str | None: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def skip_bad(self) -> bool: ...
    @property
    def max_samples(self) -> int | None: ...


@dataclass(frozen=True)
class Source:
    """The value of --data or --val-data, on the local disk."""

    name: str
    """As the user gave it."""
    path: Path
    """A file or a folder: downloaded, if it is on the Hub, and unpacked, if it is a zip file."""
    is_val_data: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """A sample that has passed the check. A task extends it with its labels."""

    file: ImageFile
    """Its name is the sample's id."""
    digest: str
    """Of the picture. Samples that share it are copies."""
    group: str = ""
    """The clip or the person, where the layout tells. A group is held out whole."""
    stratum: int = 0
    """See `SampleIndex.strata`."""

    def content(self) -> Sequence[str | bytes]:
        """All that training learns from this sample, for the fingerprint."""
        return (self.digest,)


Settings = TypeVar("Settings", bound=DataSettings)
Entry = TypeVar("Entry")
Records = TypeVar("Records", bound=Sized)
TaskRecord = TypeVar("TaskRecord", bound=Record)


class BaseDataset(ABC, Generic[Settings, Entry, Records]):
    """One reading of a task's data, with each split in a container of the task's choice, such as columns of arrays.

    Extend `Dataset` instead where an object for each sample is affordable. A `split` is train, val or test.
    """

    noun: ClassVar[str] = "pictures"
    max_held_out: ClassVar[int] = 1000
    min_held_out: ClassVar[int] = 1
    """Both count the samples of one stratum."""
    v1_fingerprint_precedes_hold_out: ClassVar[bool] = False

    def __init__(self, settings: Settings, purpose: Purpose = "train", model: Any = None) -> None:
        """For `evaluate`, `settings` are its arguments and `model` the model's spec. Else they are a `Config`."""
        self.settings, self.purpose, self.model = settings, purpose, model
        self.data_version = settings.data_version if isinstance(settings, TrainConfig) else DATA_VERSION
        self.findings = Findings()
        self.pixel_mappings: Sequence[PixelMapping] = ()
        """How pictures are read, for each of `Dataset.domains`. Settled before `prepare`."""

    def find(self, name: str, is_val_data: bool = False) -> Mapping[str, Sequence[Entry | BadSample]]:
        """The splits of any source."""
        if is_table(name):
            return {split: self.from_table(table) for split, table in read_tables(name, self.settings.columns).items()}
        return self.discover(Source(name, local_path(name), is_val_data))

    @abstractmethod
    def discover(self, source: Source) -> Mapping[str, Sequence[Entry | BadSample]]:
        """List the samples in a folder or a file, without reading them. Data without splits is train.

        A `BadSample`, such as a picture without labels, is reported only if its split is used.
        """

    @abstractmethod
    def from_table(self, table: Table) -> Sequence[Entry]: ...

    @abstractmethod
    def read(self, entries: Sequence[Entry], split: str, limit: int | None) -> Records:
        """Check up to `limit` samples, and give those that pass. The training split is read first."""

    def prepare(self, splits: dict[str, Records]) -> dict[str, Records]:
        """Settle what depends on all splits, such as the classes, and drop the samples that then do not fit."""
        return splits

    def shortfall(self, records: Records, split: str) -> str | None:
        """Why these samples cannot serve as this split, worded to follow "The test data"."""
        return None if len(records) else f"has no usable {self.noun}"

    @abstractmethod
    def index(self, records: Records) -> SampleIndex: ...

    @abstractmethod
    def select(self, records: Records, rows: Rows) -> Records: ...

    @abstractmethod
    def fingerprint(self, records: Records, split: str) -> None:
        """Pass the content of the samples to `findings.remember`."""

    def v1_hold_out(self, records: Records, fraction: float, seed: int) -> tuple[Records, Records | None]:
        """Training and validation samples under data version 1. Stored runs depend on it, so it never changes."""
        held = hold_out_singly(len(records), fraction, seed, self.max_held_out, self.min_held_out)
        return self.divide(records, held)

    def divide(self, records: Records, held: Any) -> tuple[Records, Records | None]:
        """By a mask of the samples that validate. Nothing is held out if either side could then not serve."""
        if not held.any():
            return records, None
        train, val = (self.select(records, np.flatnonzero(mask)) for mask in (~held, held))
        return (records, None) if self.shortfall(train, "train") or self.shortfall(val, "val") else (train, val)

    def describe(self, records: Records) -> str:
        """A split's line in the summary."""
        return f"{len(records):,} {self.noun}"

    @abstractmethod
    def samples(self, records: Records, split: str) -> Samples:
        """Augmented for train. `evaluate` asks for test, whichever split it scores."""

    def build(self, splits: Mapping[str, Records]) -> Data:
        """What the task is given. Override it to add to `Data`, or to the summary in `findings.counts`."""
        samples = {split: self.samples(records, split) for split, records in splits.items()}
        return Data(train=samples["train"], val=samples.get("val"), test=samples.get("test"), findings=self.findings)

    @abstractmethod
    def table(self, splits: Mapping[str, Records]) -> Iterator[Row]:
        """Rows, each with its `split`, from which `from_table` reads the same samples."""

    @abstractmethod
    def draw(self, batch: Batch) -> Image.Image:
        """A training batch with its labels, for `check --output`."""

    @abstractmethod
    def write_demo(self, folder: Path) -> None:
        """Generate the data that is used without --data."""


class Dataset(BaseDataset[Settings, Entry, list[TaskRecord]]):
    """A task's data as a `Record` for each sample."""

    min_groups: ClassVar[int] = MIN_GROUPS
    """With fewer named groups than this, only copies are held out together."""
    any_bands: ClassVar[bool] = False
    """Whether the task takes a `MultibandImage`, or only RGB."""
    domains: ClassVar[Sequence[str]] = ("",)
    """Kinds of picture that may differ in their bands. With several, a record's `stratum` says which it is of."""

    @abstractmethod
    def inspect(self, entry: Entry) -> TaskRecord:
        """Read one sample whole, or raise `BadSample`. It is called from several threads."""

    @abstractmethod
    def row(self, record: TaskRecord) -> Row:
        """Its columns in a table, besides `split` and `name`."""

    def read(self, entries: Sequence[Entry], split: str, limit: int | None) -> list[TaskRecord]:
        return [record for _, record in self.findings.inspect(entries[:limit], self.inspect, split)]

    def model_mappings(self) -> Sequence[PixelMapping]:
        """How the model that is evaluated reads each domain."""
        return [getattr(self.model, "pixel_mapping", PixelMapping())]

    def index(self, records: list[TaskRecord]) -> SampleIndex:
        names, locations = [record.file.name for record in records], [record.file.location for record in records]
        has_groups = len({record.group for record in records} - {""}) >= self.min_groups
        return SampleIndex(
            ids=names if len(set(names)) >= len(set(locations)) else locations,
            locations=locations,
            digests=[record.digest for record in records],
            groups=numbered([(has_groups and one.group) or _original(one) or row for row, one in enumerate(records)]),
            strata=np.array([record.stratum for record in records], np.intp),
        )

    def select(self, records: list[TaskRecord], rows: Rows) -> list[TaskRecord]:
        return [records[row] for row in rows]

    def fingerprint(self, records: list[TaskRecord], split: str) -> None:
        for record in records:
            self.findings.remember(*record.content())

    def table(self, splits: Mapping[str, list[TaskRecord]]) -> Iterator[Row]:
        for split, records in splits.items():
            yield from ({"split": split, "name": record.file.name, **self.row(record)} for record in records)


def _original(record: Record) -> str | None:
    """The name that Roboflow's augmented copies of a picture share."""
    match = re.fullmatch(r"(.+)\.rf\.\w{20,}\.\w+", record.file.name)
    return match[1] if match else None


AnyDataset = BaseDataset[Any, Any, Any]
