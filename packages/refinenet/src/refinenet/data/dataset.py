"""Pictures with masks, for each stage of training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from PIL import Image

from accelvision_common.data.annotations import Frame
from accelvision_common.data.dataset import Dataset, Record, Source
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.parquet import Row
from accelvision_common.data.pixels import to_image
from accelvision_common.data.samples import Batch, Data, Samples
from accelvision_common.data.tables import Table, is_table, local_path
from accelvision_common.errors import UserError
from accelvision_common.paths import HUB_PREFIX
from refinenet.arguments import EvaluateArgs
from refinenet.config import Config
from refinenet.data.class_files import find_class_file, read_class_file
from refinenet.data.classes import class_balance, class_pixels, scoring_labels, training_labels
from refinenet.data.demo import write_demo_data
from refinenet.data.labels import VOID, Labels
from refinenet.data.layouts.shapes import note_shapes
from refinenet.data.masks import MaskFacts, encode_labels, survey
from refinenet.data.pairs import Entries, Layout, Pair
from refinenet.data.samples import Crops, Loader, WholePictures
from refinenet.data.sources import find_layout, from_table
from refinenet.data.transforms import Augmentation
from refinenet.data.views import ViewCrops
from refinenet.drawing import sample_sheet
from refinenet.model.encoders import input_statistics


@dataclass(frozen=True, kw_only=True)
class SegmentationData(Data):
    """`train` is the first of `stages`."""

    stages: Sequence[Samples]
    whole_train: Samples | None = None
    """The training pictures, whole and unaugmented."""
    labels: Labels
    pixels: Sequence[int]
    """The training pixels of each class."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Example(Record):
    pair: Pair
    frame: Frame
    mask: MaskFacts


class SegmentationDataset(Dataset[Config | EvaluateArgs, Pair, Example]):
    max_held_out = 500
    any_bands = True

    labels: Labels
    _layout: Layout  # of --data
    _stages: Sequence[Entries] = ()
    _pixels: dict[Pair, Counter[int]]  # of each class

    @property
    def config(self) -> Config:
        assert isinstance(self.settings, Config)
        return self.settings

    def find(self, source: Source) -> Mapping[str, Entries]:
        """The training split is that of all stages together."""
        name = source.name
        if isinstance(self.settings, EvaluateArgs):
            return self._other_layout(name, self.settings.root).splits
        if source.split != "train":
            return self._other_layout(name, self.config.val_root).splits
        each, stages = self.config.stages.each, []
        self._layout = self._find_layout(name, each("root")[0])
        layouts, splits = {(name, each("root")[0]): self._layout}, self._layout.splits
        for data, root, subset in zip(each("data"), each("root"), each("subset"), strict=True):
            if (place := (data or name, root)) not in layouts:
                layouts[place] = self._other_layout(*place)
            stages.append(layouts[place].subsets.get(subset) or layouts[place].splits.get("train", []))
        self._stages = stages
        return {**splits, "train": list(dict.fromkeys(chain(*stages)))} if any(stages) else splits

    def _find_layout(self, name: str, root: str | None) -> Layout:
        if is_table(name):
            path = Path(name) if self.data_version == 1 or name.startswith(HUB_PREFIX) else local_path(name)
            return Layout(super().find(Source(name, local_path(name))), find_class_file(path, self.data_version))
        return find_layout(local_path(name), root, self.findings, self.data_version)

    def _other_layout(self, name: str, root: str | None) -> Layout:
        """Data that has no say in the classes. Its masks keep their own list, unless a flag says how to read them."""
        layout = self._find_layout(name, root)
        if self.data_version == 1 or self.settings.classes or self.settings.label_map or layout.has_shapes:
            return layout
        try:
            own = read_class_file(layout.classes) if isinstance(layout.classes, Path) else layout.classes
        except UserError as error:
            self.findings.warnings.append(f"the masks of {name} are read by their numbers alone: {error}")
            return layout
        return layout.with_own_classes(own) if own else layout

    def discover(self, source: Source) -> Mapping[str, Entries]:
        return find_layout(source.path, None, self.findings, self.data_version).splits

    def from_table(self, table: Table) -> Sequence[Pair]:
        return from_table(table)

    def inspect(self, entry: Pair) -> Example:
        frame, digest = Frame.examine(entry.image)
        return Example(file=entry.image, digest=digest, frame=frame, pair=entry, mask=survey(entry, frame))

    def prepare(self, splits: dict[str, list[Example]]) -> dict[str, list[Example]]:
        examples = {one.pair: one.mask for one in chain(*splits.values())}
        note_shapes({mask.histogram.location: mask.shapes for mask in examples.values() if mask.shapes}, self.findings)
        masks = {pair: mask.histogram for pair, mask in examples.items()}
        if isinstance(self.settings, EvaluateArgs):
            self.labels = scoring_labels(self.settings, self.model.labels, masks.values(), self.findings)
        else:  # the test split has no say in the classes
            deciding = {one.pair: one.mask.histogram for one in (*splits["train"], *splits.get("val", ()))}
            self.labels = training_labels(self.settings, self._layout, deciding.values(), self.findings)
            last = set(self._stages[-1])  # which alone gives samples to validation
            splits["train"] = [one if one.pair in last else replace(one, stratum=-1) for one in splits["train"]]
        self._pixels = class_pixels(masks, self.labels, self.findings)
        return {split: [one for one in records if one.pair in self._pixels] for split, records in splits.items()}

    def _by_stage(self, records: list[Example]) -> list[list[Example]]:
        kept: dict[Pair | BadSample, Example] = {one.pair: one for one in records}
        return [[kept[pair] for pair in stage if pair in kept] for stage in self._stages]

    def shortfall(self, records: list[Example], split: str) -> str | None:
        parts = self._by_stage(records) if split == "train" else [records]
        is_labelled = all(any(self._pixels[one.pair].keys() - {VOID} for one in part) for part in parts)
        return None if is_labelled else "has no usable picture with a labelled pixel"

    def fingerprint(self, records: list[Example], split: str) -> None:
        for part in self._by_stage(records) if split == "train" else [records]:
            self.findings.remember("split", *(one.digest + one.mask.digest for one in part))

    @cached_property
    def _load(self) -> Loader:
        return Loader(self.labels, *self.pixel_mappings)

    def samples(self, records: list[Example], split: str, stage: int = 0) -> Samples:
        pairs = [one.pair for one in records]
        if split != "train":
            return WholePictures(pairs, [one.frame.upright_size for one in records], self._load)
        mean, _ = input_statistics(self.config.encoder, self.pixel_mappings[0].channels)
        config, augment = self.config, Augmentation.of(self.config, stage, mean)
        if config.augment.views:
            return ViewCrops(self._pixels, pairs, self._load, augment, config.decoder.patch_stride, config.seed)
        return Crops(self._pixels, pairs, self._load, augment)

    def build(self, splits: Mapping[str, list[Example]]) -> SegmentationData:
        if "val" not in splits:
            self.fingerprint([], "val")
        self.findings.remember(repr(self.labels.colours))
        if self.labels.label_names:  # whose order makes the labels
            self.findings.remember(repr(self.labels.label_names))
        pixels = class_balance([self._pixels[one.pair] for one in splits["train"]], self.labels, self.findings)
        stages = [self.samples(part, "train", stage) for stage, part in enumerate(self._by_stage(splits["train"]))]
        val, test = (self.samples(splits[split], split) if split in splits else None for split in ("val", "test"))
        return SegmentationData(
            train=stages[0],
            stages=stages,
            whole_train=self.samples(splits["train"], "val"),
            val=val,
            test=test,
            labels=replace(self.labels, commonest=pixels.index(max(pixels))),
            pixels=pixels,
            findings=self.findings,
        )

    def row(self, record: Example) -> Row:
        """A mask as it is stored, unless its labels are settled by names that would be lost."""
        pair, labels = record.pair, self.labels
        if isinstance(pair.mask, ImageFile) and not labels.label_names and not labels.conflicting(pair.classes):
            return {"image": record.file, "mask": pair.mask}
        mask = ImageFile(pair.image.name, partial(encode_labels, pair, record.frame, labels))
        return {"image": record.file, "mask": mask, "label_names": list(labels.label_names or labels.names)}

    def draw(self, batch: Batch) -> Image.Image:
        photos = [to_image(image) for image in batch["image"]]
        return sample_sheet(photos, {"labels": list(batch["labels"].numpy())}, self.labels)

    def write_demo(self, folder: Path) -> None:
        write_demo_data(folder)
