"""Generated demo data: a generated head, and images rendered from it with their exact landmarks."""

from pathlib import Path

import numpy as np
import torch

from accelvision_common.api import to_image
from face3d.config import CameraConfig
from face3d.data.points import format_points
from face3d.geometry.landmarks import five_points, flip_y
from face3d.morphable.generated import generate_head
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.scene import Scene
from face3d.spec import Modes

OWN_FACE_MODEL = "face_model.safetensors"
"""A face model of this name in the data folder is used if --face-model is not given."""

_COUNTS = {"train": 192, "val": 24, "test": 24}
_CAMERA = CameraConfig(size=256, focal=900.0)
_BATCH_SIZE = 8


def write_demo_data(folder: Path) -> None:
    head = generate_head()
    folder.mkdir(parents=True, exist_ok=True)
    head.write(folder / OWN_FACE_MODEL)
    scene = Scene.of(head, _CAMERA)
    for number, (split, count) in enumerate(_COUNTS.items()):
        rng = np.random.default_rng(number)
        for labels in ("landmarks", "detections"):
            (folder / split / labels).mkdir(parents=True)
        for start in range(0, count, _BATCH_SIZE):
            mesh = scene.build(_random_faces(rng, scene.modes))
            render = scene.render(mesh)
            images = torch.where(render.mask, render.image, _backgrounds(rng)).clamp(0, 1).mul(255).round().byte()
            for index, (image, points) in enumerate(zip(images, mesh.landmarks.numpy(), strict=True), start):
                to_image(image).save(folder / split / f"{index:03d}.jpg", quality=92)
                files = {"landmarks": flip_y(points, _CAMERA.size), "detections": five_points(points)}
                for labels, values in files.items():
                    (folder / split / labels / f"{index:03d}.txt").write_text(format_points(values))


def _random_faces(rng: np.random.Generator, modes: Modes) -> Coefficients:
    light = np.zeros((_BATCH_SIZE, 9))
    light[:, :4] = rng.uniform((-0.15, -0.12, 0.1, -0.15), (0.05, 0.0, 0.25, 0.15), (_BATCH_SIZE, 4))
    parts = (
        rng.normal(size=(_BATCH_SIZE, modes.id)),
        rng.uniform(-0.7, 1, (_BATCH_SIZE, modes.exp)).clip(min=0),
        rng.normal(size=(_BATCH_SIZE, modes.tex)).clip(-2, 1.5),
        rng.uniform(-1, 1, (_BATCH_SIZE, 3)) * (0.25, 0.7, 0.2),
        np.tile(light, 3),
        rng.uniform(-1, 1, (_BATCH_SIZE, 3)) * (0.2, 0.1, 1.0),
    )
    return Coefficients(*(torch.tensor(part, dtype=torch.float32) for part in parts))


def _backgrounds(rng: np.random.Generator) -> torch.Tensor:
    """Bluish vertical gradients (B, 3, H, 1)."""
    ends = rng.uniform((0.2, 0.35, 0.45), (0.55, 0.75, 0.9), (2, _BATCH_SIZE, 3))
    return torch.tensor(np.linspace(ends[0], ends[1], _CAMERA.size, axis=2)[..., None], dtype=torch.float32)
