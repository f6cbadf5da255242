"""The batches of the landmark network.

All have `image` (B, 3, S, S) in uint8, `landmarks` (B, 68, 2) in that crop, and `is_face` (B,).
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from accelvision_common.api import Batch, SampleKey, to_tensor
from accelvision_common.data import fixed_keys, in_threads, spread, stack
from accelvision_common.media import PixelCache
from face3d.config import AugmentConfig, Config
from face3d.data.records import FaceRecord, FaceSamples, stack_crops
from face3d.detection.cascades import LONGEST_SIDE
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import MIRRORED, Points
from face3d.geometry.windows import SIDE, Window, reduced_around, transformed, warp
from face3d.methods.landmarks.augmentation import Distorter
from face3d.methods.landmarks.calibration import landmark_offsets
from face3d.methods.landmarks.renders import Renderer
from face3d.morphable.face_model import FaceModel
from face3d.rendering.scene import Scene
from face3d.spec import ModelSpec

Labelled = tuple[Image.Image, Points]
CachedFace = tuple[Image.Image, Points, Window]

_REACH = 1.5  # the radius that is cached around a face, in sides of its window
# How far off a detector's box may be: in sides, as a factor on the side, and in degrees.
_LOOSE_SHIFT, _LOOSE_SCALE, _LOOSE_ROTATION = 0.22, 1.5, 45.0
_STRETCH = 0.06  # the deviation of a change in aspect or shear
_CLUTTER_NEGATIVES = 0.4  # the fraction of the crops without a face that show clutter
_PRECOMPUTED = 1500  # images, and as many renders: about what the cache holds
_SAMPLED_FACES = 64


class TrainingWindows(FaceSamples):
    burst = 8

    def __init__(self, records: Sequence[FaceRecord], config: Config, face_model: FaceModel | None) -> None:
        """Without a `face_model`, which `check` does not need, there are no renders."""
        self.records, self._config, self._face_model = records, config, face_model
        self._render_probability = config.landmarks.render if face_model else 0
        self._images = PixelCache()
        self._labels: dict[Hashable, tuple[Points, Window]] = {}

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        # Threads would not help, because this is mostly Python code, which holds the GIL.
        crops, landmarks, is_face = zip(*map(self._load, keys), strict=True)
        return stack_crops(crops, landmarks) | {"is_face": torch.tensor(is_face)}

    @cached_property
    def sampled_labels(self) -> Tensor:
        """The labels (N, 68, 2) of some of the faces, in their aligned crops."""
        records, camera = [self.records[index] for index in spread(len(self), _SAMPLED_FACES)], self._config.camera
        return stack([Alignment.of(one.landmarks, one.size, camera).to_crop(one.landmarks) for one in records]).float()

    @cached_property
    def offsets(self) -> Tensor:
        """The offsets (68, 3) from the face model's landmarks to those of these labels."""
        assert self._face_model is not None
        return landmark_offsets(
            Scene.of(self._face_model, self._config.camera), self.sampled_labels, self._config.landmarks.jaw
        )

    @cached_property
    def _renderer(self) -> Renderer:
        assert self._face_model is not None
        return Renderer(self._face_model, self._config.camera, self._config.landmarks.jaw, self.offsets)

    def precompute(self) -> None:
        settings = self._config.landmarks
        in_threads(lambda key: self._face(key.index), fixed_keys(spread(len(self), _PRECOMPUTED)))
        for number in range(min(settings.renders, _PRECOMPUTED) if self._render_probability else 0):
            self._render(number)

    def _face(self, index: int) -> CachedFace:
        """The face with its surroundings."""

        def read() -> Labelled:
            record, size = self.records[index], self._config.landmarks.size
            image, matrix = reduced_around(record.file.rgb(), Window.of(record.landmarks), size, _REACH)
            return image, transformed(record.landmarks, matrix)

        return self._cached(("face", index), read)

    def _render(self, number: int) -> CachedFace:
        def render() -> Labelled:
            image, labels, _ = self._face(number * len(self) // self._config.landmarks.renders)
            return self._renderer(image, labels, np.random.default_rng([self._config.seed, number]))[:2]

        return self._cached(("render", number), render)

    def _cached(self, key: Hashable, make: Callable[[], Labelled]) -> CachedFace:
        def make_image() -> Image.Image:
            image, labels = make()
            self._labels[key] = labels, Window.of(labels)
            return image

        return self._images.get(key, make_image), *self._labels[key]

    def _load(self, key: SampleKey) -> tuple[Image.Image, Points, bool]:
        config, settings, rng = self._config, self._config.landmarks, key.rng()
        if rng.random() < self._render_probability:
            image, labels, window = self._render(int(rng.integers(settings.renders)))
        else:
            image, labels, window = self._face(key.index)
        if rng.random() < settings.loose:
            window = _jittered(window, _LOOSE_SHIFT, _LOOSE_SCALE, _LOOSE_ROTATION, rng)
        else:
            shift = config.augment.shift / config.camera.face_scale / SIDE
            window = _jittered(window, shift, 1 + config.augment.scale, config.augment.rotation, rng)
        matrix = window.matrix(settings.size) @ _stretch_and_flip(settings.size, config.augment, rng)
        labels = transformed(labels, np.linalg.inv(matrix))
        labels = labels[MIRRORED] if np.linalg.det(matrix) < 0 else labels

        distorter = Distorter(settings.size, labels, lambda: self._background_crop(rng), rng)
        if is_face := rng.random() >= settings.negative:
            crop = warp(image, matrix, settings.size)
        else:
            crop = distorter.clutter() if rng.random() < _CLUTTER_NEGATIVES else self._background_crop(rng)
        return distorter(crop, settings, config.augment.exposure), labels, is_face

    def _background_crop(self, rng: np.random.Generator) -> Image.Image:
        """A crop of a random image that misses its face or shows only part of it, like a false detection."""
        image, _, face = self._face(int(rng.integers(len(self))))
        while True:
            centre, scale = complex(*rng.uniform(0.05, 0.95, 2) * image.size), math.exp(rng.uniform(-1.9, -0.1))
            if scale < 0.4 or abs(centre - face.centre) > 0.55 * face.side:
                size = self._config.landmarks.size
                return warp(image, Window(centre, face.top_edge).moved(0, scale, rng.normal(0, 30)).matrix(size), size)


class ScoredImages(FaceSamples):
    """Samples for scoring the search. A batch also lists each `full_image` (3, H, W) and its `all_landmarks`.

    Those are the landmarks (N, 68, 2) of all labelled faces in the image, with the sample's own first.
    """

    def __init__(self, records: Sequence[FaceRecord], settings: Config | ModelSpec) -> None:
        assert settings.landmarks is not None
        self.records, self._size = records, settings.landmarks.size

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        images, labels = zip(*in_threads(self._read, keys), strict=True)
        crops, in_crops = [], []
        for image, faces in zip(images, labels, strict=True):
            window = Window.of(faces[0])
            crops.append(window.cut(image, self._size))
            in_crops.append(transformed(faces[0], np.linalg.inv(window.matrix(self._size))))
        return stack_crops(crops, in_crops) | {
            "is_face": torch.ones(len(keys), dtype=torch.bool),
            "full_image": [to_tensor(image) for image in images],
            "all_landmarks": [torch.from_numpy(faces).float() for faces in labels],
        }

    def _read(self, key: SampleKey) -> Labelled:
        record = self.records[key.index]
        image = record.file.rgb().copy()
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        faces = np.stack([record.landmarks, *record.other_faces])
        return image, (faces + 0.5) * np.divide(image.size, record.size) - 0.5


def _jittered(window: Window, shift: float, scale: float, degrees: float, rng: np.random.Generator) -> Window:
    across, down, zoom = rng.uniform(-1, 1, 3)
    return window.moved(shift * complex(across, down), scale**zoom, degrees * rng.triangular(-1, 0, 1))


def _stretch_and_flip(size: int, augment: AugmentConfig, rng: np.random.Generator) -> NDArray[np.float64]:
    """A random stretch, shear and flip (3, 3) about the crop's centre."""
    aspect, shear = rng.normal(0, _STRETCH, 2) / (1, 2)
    matrix = np.array([[1 + aspect, shear, 0], [shear, 1 - aspect, 0], [0, 0, 1]])
    matrix[:, 0] *= -1 if augment.flip and rng.random() < 0.5 else 1
    matrix[:2, 2] = (size - 1) / 2 * (1 - matrix[:2, :2].sum(axis=1))
    return matrix
