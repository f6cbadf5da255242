"""Realistic renders of the face model, with known coefficients.

The model is fitted to a labelled image and takes its colours from it. It then gets another pose, expression and shape.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from accelvision_common.api import to_tensor
from face3d.config import CameraConfig, Jaw
from face3d.drawing import to_images
from face3d.fitting.geometry import Fit, GeometryFitter
from face3d.fitting.priors import mirrored_pairs
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points, convex_hull
from face3d.morphable.face_model import FaceModel
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.geometry import project, rotation_matrices, to_pixels
from face3d.rendering.scene import Mesh, Scene

_ZOOM = 0.72  # the factor on the focal length, so that the image holds the whole head
_PIVOT = (0.0, 0.0, -0.6)  # the middle of the head, so that it stays within its hair
_TURNS, _LIMITS = (0.35, 0.4, 0.0), (0.55, 0.95, np.pi)  # radians about x, y and z: the largest change, and result
_KEPT_IDENTITY = 0.7
_BLEND_SHAPES = 3  # the mean number added at random, apart from the common ones, which have these probabilities:
_COMMON = {"jawOpen": 0.4, "mouthSmile_L": 0.25, "eyeBlink_L": 0.1, "browInnerUp_L": 0.15}
_NEVER = ("mouthClose", "eyeLook")  # these need an open jaw, and eyeballs that rotate


class Rendered(NamedTuple):
    image: Image.Image
    landmarks: Points
    """They keep the offsets that the image's labels had from the fitted mesh, and so follow the same convention."""
    coefficients: Coefficients


class Renderer:
    def __init__(self, model: FaceModel, camera: CameraConfig, jaw: Jaw, offsets: Tensor) -> None:
        self._scene = Scene.of(model, replace(camera, focal=_ZOOM * camera.focal))
        self._fitter, self._jaw = GeometryFitter(self._scene, offsets), jaw
        self._fits: dict[bytes, Fit] = {}

    @torch.no_grad()
    def __call__(self, image: Image.Image, labels: Points, rng: np.random.Generator) -> Rendered:
        scene = self._scene
        alignment = Alignment.of(labels, image.size, scene.camera)
        crop, targets = alignment.cut(image), torch.tensor(alignment.to_crop(labels))[None]
        if (key := targets.numpy().tobytes()) not in self._fits:
            self._fits[key] = self._fitter(targets, self._jaw)
        fit = self._fits[key]
        before, after = scene.build(fit.coefficients), scene.build(self._randomize(fit.coefficients, rng))
        landmarks = (self._fitter.landmarks(after.coefficients, self._jaw) + targets - fit.landmarks)[0].numpy()

        background = _without_face(crop, targets[0].numpy())
        _draw_mouth(background, landmarks, np.asarray(crop.resize((3, 3)).getpixel((1, 1))), rng)
        head, mask = self._draw_head(crop, before, after, rng)
        return Rendered(Image.composite(head, background, mask), landmarks, after.coefficients)

    def _randomize(self, fitted: Coefficients, rng: np.random.Generator) -> Coefficients:
        def tensor(values: object) -> Tensor:
            return torch.tensor(values, dtype=torch.float32)

        angle = (fitted.angle + tensor(rng.uniform(-1, 1, 3) * _TURNS)).clamp(-tensor(_LIMITS), tensor(_LIMITS))
        swing = (rotation_matrices(fitted.angle) - rotation_matrices(angle)) @ tensor(_PIVOT)
        fresh = np.sqrt(1 - _KEPT_IDENTITY**2) * rng.normal(size=fitted.id.shape)
        expression = tensor(self._expression(fitted.exp[0].numpy(), rng))[None]
        return fitted._replace(
            id=_KEPT_IDENTITY * fitted.id + tensor(fresh), exp=expression, angle=angle, trans=fitted.trans + swing
        )

    def _expression(self, fitted: Points, rng: np.random.Generator) -> Points:
        names = self._scene.model.expression_names
        if not names:
            return fitted + rng.normal(0, 0.6, len(fitted))
        probabilities = [
            0 if name.startswith(_NEVER) else _COMMON.get(name, _BLEND_SHAPES / len(names)) for name in names
        ]
        added = (rng.random(len(names)) < probabilities) * rng.uniform(0.1, 0.85, len(names))
        for left, right in mirrored_pairs(names):
            added[right] = added[left] * rng.uniform(0.7, 1.1)
        return np.asarray(np.maximum(fitted * rng.uniform(0.5, 1.2), added).clip(0, 1))

    def _draw_head(
        self, crop: Image.Image, before: Mesh, after: Mesh, rng: np.random.Generator
    ) -> tuple[Image.Image, Image.Image]:
        """The head and its mask. What the image does not show is taken from the other side of the face."""
        scene, mirror = self._scene, torch.tensor([-1.0, 1, 1]).diag()
        reflection = before.rotation @ mirror @ before.rotation.mT
        other_side = before.rotation @ mirror @ before.shape + before.coefficients.trans[..., None]
        facing, other_facing = before.normals[:, 2:], (reflection @ before.normals)[:, 2:]
        hidden = ((0.3 - facing) / 0.25).clamp(0, 1) * (other_facing > facing + 0.2)
        lamp = torch.tensor(rng.normal((0, 0.1, 0.1), 0.25), dtype=torch.float32)
        shading = 1 + (lamp @ after.normals - lamp[2])[:, None]
        pixel_maps = [to_pixels(points).mT for points in (before.points, project(other_side, scene.camera))]
        render = scene.render(after._replace(colours=torch.cat([*pixel_maps, hidden, shading], dim=1)))

        own, other, hidden, shading = render.image.split([2, 2, 1, 1], dim=1)
        grids = 2 * torch.cat([own, other]).permute(0, 2, 3, 1) / (crop.width - 1) - 1
        pixels = (to_tensor(crop) / 255).expand(2, -1, -1, -1)
        seen, mirrored = F.grid_sample(pixels, grids, padding_mode="border", align_corners=True).split(1)
        [head], [mask] = to_images(seen.lerp(mirrored, hidden) * shading), to_images(render.mask.float())
        return head, mask.filter(ImageFilter.BoxBlur(0.5))


def _without_face(crop: Image.Image, landmarks: Points) -> Image.Image:
    """Fill the face with its nearest surroundings. Otherwise it would show beside a head that has turned away."""
    mask = Image.new("L", crop.size)
    outline = convex_hull(landmarks).ravel().tolist()
    ImageDraw.Draw(mask).polygon(outline, fill=1)
    ImageDraw.Draw(mask).line(outline + outline[:2], fill=1, width=9)
    rows, columns = distance_transform_edt(np.asarray(mask), return_distances=False, return_indices=True)
    return Image.fromarray(np.asarray(crop)[rows, columns])


def _draw_mouth(background: Image.Image, landmarks: Points, skin: Points, rng: np.random.Generator) -> None:
    """Draw the dark inside of the mouth and the upper teeth, since a face model's open mouth is a hole."""
    pen, light = ImageDraw.Draw(background), skin.max() * rng.uniform(0.7, 1.15)
    inside = light * rng.uniform(0.1, 0.5) * np.array([1, 0.45, 0.45])
    pen.polygon(landmarks[48:60].ravel().tolist(), fill=tuple(inside.astype(int).tolist()))
    if rng.random() < 0.7:
        down = (landmarks[33] - landmarks[27]) * rng.uniform(0.05, 0.2)
        teeth = np.concatenate(
            [landmarks[49:54], landmarks[[64, 63, 62, 61, 60]] + np.outer([0.4, 1, 1, 1, 0.4], down)]
        )
        pen.polygon(teeth.ravel().tolist(), fill=tuple((light * np.array([1, 0.94, 0.85])).astype(int).tolist()))
