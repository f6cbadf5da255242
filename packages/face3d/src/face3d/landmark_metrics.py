"""Scores of a landmark network, taken as `predict` works: from the bare photo, through the search and the fit."""

import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor

from accelvision_common.data.pixels import to_image, to_tensor
from accelvision_common.data.samples import Batch
from accelvision_common.task import Measures, SampleScores, Sum
from face3d.data.alignment import Alignment
from face3d.data.renders import Renderer
from face3d.data.skin import skin_attention
from face3d.drawing import COMPARED, dotted, overlay
from face3d.landmarks import COUNT, JAW, Points
from face3d.losses import photometric_loss
from face3d.metrics import GOAL, FaceScorer, landmark_measures
from face3d.model.coefficients import Coefficients
from face3d.predict import Photo
from face3d.reconstruction import Face
from face3d.rendering.geometry import rotation_matrices
from face3d.windows import Window

if TYPE_CHECKING:
    from face3d.predictors.landmarks import LandmarkReconstructor

_FOUND_WITHIN = 50.0  # percent of the distance across the eyes
# What a missed face counts as in landmark_error, in decimetres. More, and one miss would choose the model.
_MISSED = 0.15


class LandmarkScorer:
    def __init__(self, reconstructor: "LandmarkReconstructor") -> None:
        self._reconstructor, self._scene = reconstructor, reconstructor.scene

    def evaluate(self, batch: Batch) -> Measures:
        pairs = zip(map(to_image, batch["photo"]), batch["photo_landmarks"].cpu().numpy(), strict=True)
        faces = [self._on_photo(*pair) | self._on_render(*pair) for pair in pairs]
        device = batch["image"].device
        rows = {name: torch.cat([face[name] for face in faces]).to(device) for name in faces[0]}
        return {**rows, "photometric": Sum(rows["photometric"].sum(dim=0))}

    def find(self, photo: Image.Image, labels: Points) -> Face | None:
        """The labelled one among the faces that `predict` finds."""
        found = [(inner_nme(one.points, labels), one) for one in self._reconstructor.locate(Photo(photo))]
        error, nearest = min(found, key=lambda pair: pair[0], default=(np.inf, None))
        return self._reconstructor.fitter.face(photo, nearest) if nearest and error < _FOUND_WITHIN else None

    def _on_photo(self, photo: Image.Image, labels: Points) -> dict[str, Tensor]:
        camera, face = self._scene.camera, self.find(photo, labels)
        to_crop = Alignment.of(labels, photo.size, camera).to_crop
        predicted = (
            to_crop(labels) + np.array([_MISSED * camera.face_scale, 0]) if face is None else to_crop(face.landmarks)
        )
        return landmark_measures(*(torch.tensor(one).float()[None] for one in (predicted, to_crop(labels)))) | {
            "found": torch.tensor([face is not None]),
            "inner_nme": torch.tensor([_FOUND_WITHIN if face is None else inner_nme(face.landmarks, labels)]),
            "photometric": torch.zeros(1, 2) if face is None else _photometric(face),
        }

    @cached_property
    def _renderer(self) -> Renderer:
        spec = self._reconstructor.spec.landmarks
        assert spec is not None
        return Renderer(self._scene.model, self._scene.camera, spec.jaw, torch.tensor(spec.offsets))

    def _on_render(self, photo: Image.Image, labels: Points) -> dict[str, Tensor]:
        """Errors in 3D, which only a face with known coefficients has."""
        rng = np.random.default_rng(zlib.crc32(np.rint(labels).astype(np.int32).tobytes()))
        picture, landmarks, truth = self._renderer(photo, labels, rng)
        detection = self._reconstructor.finder.settle(picture, Window.of(landmarks))
        fitted = self._reconstructor.fitter.geometry([detection], [picture.size])[1].coefficients
        turn = rotation_matrices(fitted.angle)[0].T @ rotation_matrices(truth.angle)[0]
        true_shape, mean = self._inner_face(truth), truth._replace(id=0 * truth.id, exp=0 * truth.exp)
        return {
            "vertex_error": torch.tensor([vertex_error(self._inner_face(fitted), true_shape)]),
            "baseline_vertex_error": torch.tensor([vertex_error(self._inner_face(mean), true_shape)]),
            "pose_error": ((turn.trace() - 1) / 2).clamp(-1, 1).acos().rad2deg()[None],
        }

    def _inner_face(self, coefficients: Coefficients) -> Points:
        model, device = self._scene.model, self._scene.mean_shape.device
        shape = self._scene.shape(coefficients.id.to(device), coefficients.exp.to(device))[0].T.cpu().numpy()
        return np.asarray(shape[np.unique(model.triangles[model.face_triangles])], np.float64)

    @staticmethod
    def summarize(gathered: Mapping[str, Tensor]) -> dict[str, float]:
        found, errors = gathered["found"], gathered["inner_nme"]
        return FaceScorer.summarize(gathered) | {
            "found": 100 * found.float().mean().item(),
            "inner_nme": (errors[found] if found.any() else errors).mean().item(),
            **{name: gathered[name].mean().item() for name in ("vertex_error", "baseline_vertex_error", "pose_error")},
        }

    def score_samples(self, gathered: Mapping[str, Tensor]) -> SampleScores:
        found = gathered["found"]
        own = {"found": found.float(), "inner_nme": gathered["inner_nme"].where(found, torch.nan)}
        return SampleScores({**FaceScorer.score_samples(gathered).columns, **own}, GOAL)

    def draw_sample(self, row: int, load: Callable[[int], Batch]) -> dict[str, Image.Image]:
        batch = load(row)
        photo, labels = to_image(batch["photo"][0]), batch["photo_landmarks"][0].cpu().numpy()
        if (face := self.find(photo, labels)) is None:
            return {"labels": dotted(photo, labels), "not found": photo}
        return {COMPARED: dotted(photo, labels, face.landmarks), "render": overlay(photo, [face])}


def inner_nme(predicted: Points, labels: Points) -> float:
    """The mean distance of the 51 inner points, as a percentage of that between the eyes' outer corners."""
    distances = np.linalg.norm(predicted - labels, axis=1)[JAW.stop : COUNT]
    return float(100 * distances.mean() / max(np.linalg.norm(labels[45] - labels[36]), 1e-6))


def vertex_error(shape: Points, truth: Points) -> float:
    """The mean distance in millimetres between vertices (N, 3), after the best shift, rotation and scale."""
    shape, truth = shape - shape.mean(axis=0), truth - truth.mean(axis=0)
    turned = Rotation.align_vectors(truth, shape)[0].apply(shape)
    scaled = turned * np.vdot(turned, truth) / np.vdot(turned, turned)
    return float(100 * np.linalg.norm(scaled - truth, axis=1).mean())


def _photometric(face: Face) -> Tensor:
    """(1, 2): the sum of the colour distances on skin, and its weight."""
    render, crop, attention = (
        to_tensor(one)[None] / 255 for one in (face.render, face.crop, skin_attention(face.crop))
    )
    return torch.stack(list(photometric_loss(render[:, :3], crop, attention * render[:, 3:])))[None]
