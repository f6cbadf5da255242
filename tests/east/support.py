import math
from pathlib import Path

import numpy as np
import shapely

from east.__main__ import main
from east.config import LabelConfig
from east.data.demo import render_page
from east.labels import draw_labels

QUIET = ["--wandb.mode", "disabled", "--device", "cpu", "--threads", "1", "--log-every", "1"]
NARROW = ["--network.encoder", "vgg", "--network.width", "0.03", "--network.levels", "3", "--batch-size", "2"]
_CROPS = ["--preset", "demo", "--sizes", "96", "--augment.crop", "64", "--augment.colour", "0.5", *NARROW]
TINY = [*_CROPS, "--steps", "4", *QUIET]
# The original's loss would not do: it balances the classes within each micro-batch.
EXACT = ["--network.freeze-bn", "--loss.kind", "logits"]


def tiny_run(folder: Path) -> list[str]:
    """Write a tiny data set, and return the flags that train the smallest network on it."""
    for seed, (split, count) in enumerate({"train": 7, "val": 5, "test": 2}.items()):
        write_pages(folder / split, count, seed)
    return ["--data", str(folder), *_CROPS]


def tiny_inputs(folder: Path) -> Path:
    return folder / "test"


def cli(*arguments):
    main([str(argument) for argument in arguments])


def train(data, output, *arguments):
    cli("train", "--data", data, "--output", output, *TINY, *arguments)
    return Path(output)


def write_pages(folder, count, seed=0, **options):
    """Rendered words, annotated as in ICDAR 2015."""
    folder.mkdir(parents=True)
    for index in range(count):
        picture, words = render_page(np.random.default_rng([7, seed, index]), **options)
        picture.save(folder / f"img_{index}.png")
        lines = [",".join(map(str, [*quad.ravel().round(1), word])) + "\n" for quad, word in words]
        (folder / f"gt_img_{index}.txt").write_text("".join(lines))
    return folder


def box(x, y, width, height, degrees=0):
    """A rectangle about the centre (x, y), clockwise from its top left, and turned clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)
    return corners @ np.array([(cos, sin), (-sin, cos)]) + (x, y)


def iou(first, second):
    first, second = shapely.Polygon(first), shapely.Polygon(second)
    return first.intersection(second).area / first.union(second).area


def labels(quads, height=128, width=256, ignored=None, **settings):
    quads = np.reshape(quads, (-1, 4, 2))
    ignored = np.zeros(len(quads), bool) if ignored is None else np.array(ignored)
    return draw_labels(quads, ignored, height, width, LabelConfig(**settings))


def perfect_output(quads, *arguments, **settings):
    """What a network that has learnt the labels of these quads would give."""
    output = labels(quads, *arguments, **settings)[0]
    output[:3] = 12 * output[:3] - 6
    return output
