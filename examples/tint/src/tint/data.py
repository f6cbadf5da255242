"""Reads images stored as SPLIT/CLASS/NAME.png, or a table with the columns image and label."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.api import (
    BadSample,
    Batch,
    Dataset,
    ImageFile,
    Record,
    SampleKey,
    Samples,
    find_images,
    split_folders,
    to_image,
    to_tensor,
)
from tint.config import CLASSES, SIZE, Config

Entry = tuple[ImageFile, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Swatch(Record):
    label: str

    def content(self) -> Sequence[str]:
        return self.digest, self.label


class Swatches(Samples):
    def __init__(self, records: Sequence[Swatch], flip: bool) -> None:
        self._records, self._flip = records, flip

    def __len__(self) -> int:
        return len(self._records)

    def describe(self, key: SampleKey) -> str:
        return self._records[key.index].file.location

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        labels = [CLASSES.index(self._records[key.index].label) for key in keys]
        return {"image": torch.stack([self._load(key) for key in keys]), "label": torch.tensor(labels)}

    def _load(self, key: SampleKey) -> Tensor:
        pixels = to_tensor(self._records[key.index].file.rgb().resize(SIZE))
        return pixels.flip(-1) if self._flip and key.rng().random() < 0.5 else pixels


class TintDataset(Dataset[Config, Entry, Swatch]):
    def discover(self, source: Any) -> dict[str, list[Entry]]:
        folders = split_folders(source.path) or {"train": source.path}
        return {split: [(one, one.name.split("/")[0]) for one in find_images(path)] for split, path in folders.items()}

    def from_table(self, table: Any) -> list[Entry]:
        return list(zip(table.images("image"), table.values("label"), strict=True))

    def inspect(self, entry: Entry) -> Swatch:
        file, label = entry
        if label not in CLASSES:
            raise BadSample(f"{file.location}: its class is {label}, and not {' or '.join(CLASSES)}")
        return Swatch(file=file, digest=file.facts().digest, label=label)

    def samples(self, records: list[Swatch], split: str) -> Swatches:
        return Swatches(records, flip=split == "train")

    def row(self, record: Swatch) -> dict[str, Any]:
        return {"image": record.file, "label": record.label}

    def draw(self, batch: Batch) -> Image.Image:
        return side_by_side(batch)

    def write_demo(self, folder: Path) -> None:
        write_demo_data(folder)


def side_by_side(batch: Batch) -> Image.Image:
    return to_image(torch.cat(list(batch["image"]), dim=2))


def write_demo_data(folder: Path) -> None:
    random = np.random.default_rng(0)
    for split, count in {"train": 9, "val": 5}.items():
        for index in range(count):
            colour = (60, 100, 190) if index % 2 == 0 else (190, 100, 60)
            path = Path(folder, split, CLASSES[index % 2], f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.normal(colour, 15, (16, 16, 3)).clip(0, 255).astype(np.uint8)).save(path)
