"""SPLIT/CLASS/NAME.png, or a table with the columns image and label."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from accelvision_common.data.check import Findings
from accelvision_common.data.images import find_images
from accelvision_common.data.pixels import to_tensor
from accelvision_common.data.samples import Data, Samples
from accelvision_common.data.tables import is_table, local_path, read_tables
from tests.tint.config import CLASSES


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


def find_splits(source, columns):
    if is_table(source):
        tables = read_tables(source, columns)
        return {name: list(zip(one.images("image"), one.values("label"), strict=True)) for name, one in tables.items()}
    folders = {name: local_path(source) / name for name in ("train", "val")}
    return {name: [(file, file.name.split("/")[0]) for file in find_images(path)] for name, path in folders.items()}


def read_data(config):
    findings, splits = Findings(), {}
    for name, pairs in find_splits(config.data, config.columns).items():
        checked = findings.inspect(pairs, lambda pair: pair[0].facts(), name)
        findings.remember(*(facts.digest + label for (_, label), facts in checked))
        findings.counts[name] = f"{len(checked)} pictures"
        splits[name] = Pictures([pair for pair, _ in checked], flip=name == "train")
    return Data(train=splits["train"], val=splits.get("val"), test=None, findings=findings)


def table_rows(config):
    for split, pairs in find_splits(config.data, config.columns).items():
        yield from ({"split": split, "image": file, "label": label} for file, label in pairs)


def write_demo_data(folder):
    random = np.random.default_rng(0)
    for split, count in {"train": 9, "val": 5}.items():
        for index in range(count):
            colour = (60, 100, 190) if index % 2 == 0 else (190, 100, 60)
            path = Path(folder, split, CLASSES[index % 2], f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.normal(colour, 15, (16, 16, 3)).clip(0, 255).astype(np.uint8)).save(path)
