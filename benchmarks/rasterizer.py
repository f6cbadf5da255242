"""Times face3d's rasteriser and interpolation on their own."""

import statistics
import time
from pathlib import Path

import torch

from face3d.config import CameraConfig
from face3d.morphable.generated import generate_head
from face3d.morphable.sources import read_face_model
from face3d.rendering.scene import Scene
from face3d.spec import Modes

_RUNS = 25


def seconds_per_image(face_model: Path | None, batch: int, device: torch.device) -> float:
    """Forward and backward, for the mean face at 224 px."""
    model = read_face_model(face_model) if face_model else generate_head()
    scene = Scene(model, Modes(*model.mode_counts), CameraConfig()).to(device)
    mesh = scene.build(scene.split(torch.zeros(batch, sum(scene.modes.widths), device=device)))
    leaves = mesh.points.requires_grad_(), mesh.colours.requires_grad_()
    times = []
    for _ in range(_RUNS):
        start = time.perf_counter()
        torch.autograd.grad(scene.render(mesh).image.sum(), leaves)[0].sum().item()  # item() waits for the device
        times.append(time.perf_counter() - start)
    return statistics.median(times) / batch
