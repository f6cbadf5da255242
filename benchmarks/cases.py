"""What is timed: the originals' own networks, with random weights, on generated data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from c3dpo.data.demo import generate
from face3d.data.demo import write_demo_data
from face3d.methods.coefficients.arcface import IResNet

_H36M_POINTS = 17


@dataclass(frozen=True)
class Case:
    task: str
    flags: str
    """For `train`. {scratch} is the folder that `write_inputs` has filled."""
    steps: int
    inputs: str
    """What `predict` runs on, within that folder."""


_REFINENET = "--encoder.no-pretrained --stages.crop-size 256 --encoder-optimizer.lr 1e-6 --decoder-optimizer.lr 1e-6"

CASES = {
    "cyclegan": Case("cyclegan", "--load-size 143 --crop-size 128 --score.features builtin", 9, "256x256"),
    "refinenet-101": Case("refinenet", f"{_REFINENET} --batch-size 2", 9, "500x375"),
    "refinenet-lw50": Case("refinenet", f"{_REFINENET} --batch-size 4 --preset light-voc", 9, "500x375"),
    "east": Case("east", "--size 256 --batch-size 4", 9, "256x256"),
    "c3dpo": Case("c3dpo", "--data {scratch}/poses.npz --batch-size 256", 24, "poses.npz"),
    "face3d": Case(
        "face3d", "--network.no-pretrained --arcface {scratch}/arcface.pth --batch-size 4", 9, "faces/train"
    ),
}

DEMO_INPUTS = {"cyclegan": "testA", "refinenet": "test/images", "east": "test", "c3dpo": ".", "face3d": "test"}
"""What `predict` runs on, within each task's demo data."""


def write_inputs(scratch: Path) -> None:
    random = np.random.default_rng(0)
    for width, height, count in ((256, 256, 100), (500, 375, 40)):
        (folder := scratch / f"{width}x{height}").mkdir()
        for index in range(count):
            coarse = Image.fromarray(random.integers(0, 256, (24, 24, 3), dtype=np.uint8))
            coarse.resize((width, height), Image.Resampling.BICUBIC).save(folder / f"{index}.jpg")
    points = generate(50_000, seed=0)["points"]
    np.savez(scratch / "poses.npz", points=points[:, np.arange(_H36M_POINTS) % points.shape[1]])
    torch.save(IResNet([3, 4, 14, 3]).state_dict(), scratch / "arcface.pth")
    write_demo_data(scratch / "faces")
