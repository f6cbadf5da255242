from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.io import savemat
from scipy.spatial import Delaunay

from face3d.__main__ import main
from face3d.config import CameraConfig
from face3d.data.points import format_points
from face3d.drawing import to_images
from face3d.landmarks import TYPICAL, five_points, flip_y
from face3d.model.coefficients import Modes
from face3d.morphable.face_model import FaceModel
from face3d.rendering.scene import Scene

NETWORK = (
    "--network.encoder test_efficientnet --network.no-pretrained --network.levels 1 --network.shrink 4 --no-sync-bn"
).split()
TINY = [*NETWORK, *"--batch-size 2 --steps 3 --lr 1e-3 --wandb.mode disabled --device cpu --threads 1".split()]
EXACT = ["--network.freeze-bn"]


def tiny_model(**changes):
    """A mask whose vertices are the landmarks."""
    rng = np.random.default_rng(0)
    triangles = Delaunay(TYPICAL[:, :2]).simplices
    arrays = {
        "mean_shape": TYPICAL,
        "id_basis": 0.02 * rng.normal(size=(68, 3, 3)),
        "exp_basis": 0.02 * rng.normal(size=(68, 3, 2)),
        "mean_albedo": (190, 140, 120) + 15 * rng.normal(size=(68, 1)),
        "albedo_basis": 10 * rng.normal(size=(68, 3, 2)),
        "triangles": triangles,
        "face_triangles": (triangles > 2).all(axis=1),
        "landmarks": np.arange(68),
        "skin_mask": np.arange(68) < 36,
    }
    return FaceModel.of(arrays | changes, "the tiny model", ("smile", "frown"))


def write_photos(folder, count, seed=0):
    """Renders of the tiny model, 128 wide and 120 high, with their landmarks and detections."""
    model = tiny_model()
    scene = Scene(model, Modes(*model.mode_counts), CameraConfig(size=128, focal=550))
    output = 0.12 * torch.randn(count, sum(scene.modes.widths), generator=torch.Generator().manual_seed(seed))
    mesh = scene.build(scene.split(output))
    for name in ("landmarks", "detections"):
        (folder / name).mkdir(parents=True)
    for index, photo in enumerate(to_images(scene.render(mesh).image[:, :, :120])):
        points = mesh.landmarks[index].numpy()
        photo.save(folder / f"{index}.png")
        (folder / "landmarks" / f"{index}.txt").write_text(format_points(flip_y(points, photo.height)))
        (folder / "detections" / f"{index}.txt").write_text(format_points(five_points(points)))
    return folder


def tiny_run(folder):
    write_photos(folder / "train", 7)
    write_photos(folder / "val", 5, seed=1)
    tiny_model().write(folder / "face_model.safetensors")
    return ["--data", str(folder), "--face-model", str(folder / "face_model.safetensors"), *NETWORK]


def tiny_inputs(folder):
    return folder / "val"


def basel_fields(model):
    """A face model's arrays as BFM_model_front.mat holds them: flat, and counting from 1 in floats."""
    inner = model.triangles[model.face_triangles]
    inner_vertices, within = np.unique(inner, return_inverse=True)
    bases = {"idBase": model.id_basis, "exBase": model.exp_basis, "texBase": model.albedo_basis}
    return {
        "meanshape": model.mean_shape.reshape(1, -1),
        "meantex": model.mean_albedo.reshape(1, -1),
        **{name: basis.reshape(-1, basis.shape[2]).astype(np.float32) for name, basis in bases.items()},
        "tri": model.triangles + 1.0,
        "keypoints": model.landmarks[None] + 1.0,
        "skinmask": model.skin_mask[None].astype(float),
        "frontmask2_idx": inner_vertices[:, None] + 1.0,
        "tri_mask2": within.reshape(-1, 3) + 1.0,
    }


def write_basel(path, model):
    savemat(path, basel_fields(model))
    return Path(path)


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


def cli(*arguments):
    main([str(argument) for argument in arguments])


def train(data, output, *arguments):
    cli("train", "--data", data, "--output", output, *TINY, *arguments)
    return Path(output)
