"""SPLIT/CLASS/NAME.png, or a table with the columns image and label."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from accelvision_common.data.dataset import Dataset, Record
from accelvision_common.data.images import find_images
from accelvision_common.data.pixels import to_tensor
from accelvision_common.data.samples import Samples
from accelvision_common.data.splits import split_folders
from tests.tint.config import CLASSES
from tests.tint.task import sheet


def pixels(file):
    return to_tensor(file.rgb().resize((8, 8)))


class Pictures(Samples):
    def __init__(self, pairs, flip=False):
        self.pairs, self.flip = pairs, flip

    def __len__(self):
        return len(self.pairs)

    def describe(self, key):
        return self.pairs[key.index][0].location

    def batch(self, keys):
        images = [pixels(self.pairs[key.index][0]) for key in keys]
        mirrored = [self.flip and key.rng().random() < 0.5 for key in keys]
        return {
            "image": torch.stack(
                [image.flip(-1) if flip else image for image, flip in zip(images, mirrored, strict=True)]
            ),
            "label": torch.tensor([CLASSES.index(self.pairs[key.index][1]) for key in keys]),
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Swatch(Record):
    label: str

    def content(self):
        return self.digest, self.label


class TintDataset(Dataset):
    def discover(self, source):
        folders = split_folders(source.path) or {"train": source.path}
        return {split: [(one, one.name.split("/")[0]) for one in find_images(path)] for split, path in folders.items()}

    def from_table(self, table):
        return list(zip(table.images("image"), table.values("label"), strict=True))

    def inspect(self, entry):
        file, label = entry
        return Swatch(file=file, digest=file.facts().digest, label=label)

    def samples(self, records, split):
        return Pictures([(record.file, record.label) for record in records], flip=split == "train")

    def row(self, record):
        return {"image": record.file, "label": record.label}

    def draw(self, batch):
        return sheet(batch)

    def write_demo(self, folder):
        write_demo_data(folder)


def write_demo_data(folder):
    random = np.random.default_rng(0)
    for split, count in {"train": 9, "val": 5}.items():
        for index in range(count):
            colour = (60, 100, 190) if index % 2 == 0 else (190, 100, 60)
            path = Path(folder, split, CLASSES[index % 2], f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.normal(colour, 15, (16, 16, 3)).clip(0, 255).astype(np.uint8)).save(path)
