"""Scores a landmark network as `predict` uses it: on the whole image, with the search and the fit."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor

from accelvision_common.api import Batch, Goal, to_image, to_tensor
from accelvision_common.training import Measures, SampleScores, Sum
from face3d.detection.base import Detection
from face3d.drawing import COMPARISON_TITLE, draw_points, overlay
from face3d.face import Face, FaceInput
from face3d.fitting.losses import photometric_loss
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import JAW, Points
from face3d.geometry.windows import Window, is_same_face
from face3d.methods.landmarks.inference import LandmarkPipeline
from face3d.methods.landmarks.renders import Renderer
from face3d.metrics import baseline, landmark_errors, landmark_measures, summarize, weighted_means
from face3d.predict import FaceReconstructor
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.geometry import rotation_matrices

GOAL = Goal("face_error", higher_is_better=False)

_MAX_FOUND_NME = 50.0  # percent of the distance across the eyes
# The error of a missed face, in decimetres. If it were higher, a single miss would choose the model.
_MISS_ERROR = 0.15
# The most that an image's false faces cost together, as a fraction of a miss. It is low because many data sets leave
# real faces unlabelled, and those look like false detections.
_MAX_FALSE_COST = 0.2


class LandmarkScorer:
    def __init__(self, predictor: FaceReconstructor) -> None:
        assert isinstance(predictor.pipeline, LandmarkPipeline)
        self.pipeline, self._network, self._scene = predictor.pipeline, predictor.run, predictor.scene
        self.search = self.pipeline.search(predictor.run)
        self._missed_error = _MISS_ERROR * self._scene.camera.face_scale  # pixels of the aligned crop

    def evaluate(self, batch: Batch) -> Measures:
        faces = []
        for pixels, labelled in zip(batch["full_image"], batch["all_landmarks"], strict=True):
            image, labels = to_image(pixels), labelled.cpu().numpy()
            faces.append(self._measure_on_image(image, labels) | self._measure_on_render(image, labels[0]))
        device = batch["image"].device
        rows = {name: torch.cat([face[name] for face in faces]).to(device) for name in faces[0]}
        return {**rows, "photometric": Sum(rows["photometric"].sum(dim=0))}

    def _find(self, image: Image.Image, labelled: Points) -> tuple[Face | None, list[Detection]]:
        """The first labelled face of (N, 68, 2) as `predict` finds it, and the detections that match no label."""
        detections = self.pipeline.locate(FaceInput(image), self._network)
        nearest = min(detections, key=lambda one: inner_nme(one.points, labelled[0]), default=None)
        is_found = nearest is not None and inner_nme(nearest.points, labelled[0]) < _MAX_FOUND_NME
        face = self.pipeline.fitter.face(image, nearest) if nearest and is_found else None
        return face, false_detections(detections, labelled)

    def _measure_on_image(self, image: Image.Image, labelled: Points) -> dict[str, Tensor]:
        labels, (face, false) = labelled[0], self._find(image, labelled)
        to_crop = Alignment.of(labels, image.size, self._scene.camera).to_crop
        predicted = to_crop(labels) + np.array([self._missed_error, 0]) if face is None else to_crop(face.landmarks)
        return landmark_measures(*(torch.tensor(one).float()[None] for one in (predicted, to_crop(labels)))) | {
            "found": torch.tensor([face is not None]),
            "false_faces": torch.tensor([len(false) / len(labelled)]),  # the faces of an image share them
            "inner_nme": torch.tensor([_MAX_FOUND_NME if face is None else inner_nme(face.landmarks, labels)]),
            "photometric": torch.zeros(1, 2) if face is None else _photometric(face),
        }

    @cached_property
    def _renderer(self) -> Renderer:
        spec = self.pipeline.landmarks
        return Renderer(self._scene.model, self._scene.camera, spec.jaw, torch.tensor(spec.offsets))

    def _measure_on_render(self, image: Image.Image, labels: Points) -> dict[str, Tensor]:
        """Errors in 3D. They are measured on a render, because they need the true coefficients."""
        rng = np.random.default_rng(zlib.crc32(np.rint(labels).astype(np.int32).tobytes()))
        rendered, landmarks, truth = self._renderer(image, labels, rng)
        detection = self.search.locate_known(rendered, Window.of(landmarks))
        fitted = self.pipeline.fitter.geometry([detection], [rendered.size])[1].coefficients
        rotation = rotation_matrices(fitted.angle)[0].T @ rotation_matrices(truth.angle)[0]
        true_shape, mean = self._inner_face(truth), truth._replace(id=0 * truth.id, exp=0 * truth.exp)
        return {
            "vertex_error": torch.tensor([vertex_error(self._inner_face(fitted), true_shape)]),
            "baseline_vertex_error": torch.tensor([vertex_error(self._inner_face(mean), true_shape)]),
            "pose_error": ((rotation.trace() - 1) / 2).clamp(-1, 1).acos().rad2deg()[None],
        }

    def _inner_face(self, coefficients: Coefficients) -> Points:
        model, device = self._scene.model, self._scene.device
        shape = self._scene.shape(coefficients.id.to(device), coefficients.exp.to(device))[0].T.cpu().numpy()
        return np.asarray(shape[np.unique(model.triangles[model.face_triangles])], np.float64)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        found, errors, columns = gathered["found"], gathered["inner_nme"], self.score_samples(gathered).columns
        return {
            GOAL.metric: columns[GOAL.metric].mean().item(),
            **baseline(GOAL.metric, gathered["landmarks"], self._missed_error),
            **summarize(gathered),
            "found": 100 * found.float().mean().item(),
            "false_faces": 100 * gathered["false_faces"].mean().item(),
            "inner_nme": (errors[found] if found.any() else errors).mean().item(),
            **{name: gathered[name].mean().item() for name in ("vertex_error", "baseline_vertex_error", "pose_error")},
        }

    def weighted_scores(self, gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        return weighted_means(self.score_samples(gathered).columns, (GOAL.metric, "landmark_error", "nme"), weights)

    def score_samples(self, gathered: Mapping[str, Tensor]) -> SampleScores:
        found, false, columns = gathered["found"], gathered["false_faces"], landmark_errors(gathered)
        own = {"found": found.float(), "false_faces": false, "inner_nme": gathered["inner_nme"].where(found, torch.nan)}
        goal = face_errors(columns["landmark_error"], found, false, self._missed_error)
        return SampleScores({GOAL.metric: goal, **columns, **own}, GOAL)

    def draw_sample(self, row: int, load: Callable[[int], Batch]) -> dict[str, Image.Image]:
        batch = load(row)
        image, labelled = to_image(batch["full_image"][0]), batch["all_landmarks"][0].cpu().numpy()
        face, false = self._find(image, labelled)
        if face is None:
            images = {"labels": draw_points(image, labelled[0]), "not found": image}
        else:
            images = {
                COMPARISON_TITLE: draw_points(image, labelled[0], face.landmarks),
                "render": overlay(image, [face]),
            }
        if false:
            images["false or unlabelled faces"] = draw_points(image, np.concatenate([one.points for one in false]))
        return images


def false_detections(detections: Sequence[Detection], labelled: Points) -> list[Detection]:
    """The detections that are left after matching each labelled face (N, 68, 2) to its nearest one."""
    remaining = list(detections)
    for labels in labelled:
        errors = [inner_nme(one.points, labels) for one in remaining]
        for index in np.argsort(errors):
            if errors[index] < _MAX_FOUND_NME or is_same_face(Window.of(remaining[index].points), Window.of(labels)):
                del remaining[index]
                break
    return remaining


def face_errors(errors: Tensor, found: Tensor, false_faces: Tensor, missed: float) -> Tensor:
    """Each face's landmark error plus the cost of its false faces. No found face costs more than a `missed` one."""
    cost = _MAX_FALSE_COST * missed * false_faces / (false_faces + 1)
    return torch.where(found, (errors + cost).clamp(max=missed), missed + cost)


def inner_nme(predicted: Points, labels: Points) -> float:
    """The mean distance of the 51 inner points, as a percentage of that between the eyes' outer corners."""
    distances = np.linalg.norm(predicted - labels, axis=1)[JAW.stop :]
    return float(100 * distances.mean() / max(np.linalg.norm(labels[45] - labels[36]), 1e-6))


def vertex_error(shape: Points, truth: Points) -> float:
    """The mean distance in millimetres between vertices (N, 3), after the best shift, rotation and scale."""
    shape, truth = shape - shape.mean(axis=0), truth - truth.mean(axis=0)
    rotated = Rotation.align_vectors(truth, shape)[0].apply(shape)
    scaled = rotated * np.vdot(rotated, truth) / np.vdot(rotated, rotated)
    return float(100 * np.linalg.norm(scaled - truth, axis=1).mean())


def _photometric(face: Face) -> Tensor:
    """(1, 2): the sum of the colour distances on skin, and the sum of their weights."""
    render, crop, attention = (
        to_tensor(one)[None] / 255 for one in (face.render, face.crop, skin_attention(face.crop))
    )
    return torch.stack(list(photometric_loss(render[:, :3], crop, attention * render[:, 3:])))[None]
