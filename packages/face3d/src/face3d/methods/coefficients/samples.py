"""Batches: `image` (B, 3, S, S) and `attention` (B, 1, S, S) in uint8, and `landmarks` (B, 68, 2) in the crop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from accelvision_common.data.samples import Batch, SampleKey, Samples, in_threads, stack
from accelvision_common.media.pixel_cache import PixelCache
from accelvision_common.media.pixel_mapping import PixelMapping
from face3d.config import AugmentConfig, CameraConfig
from face3d.data.orientation import image_to_upright
from face3d.data.records import LabelledPhoto
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points
from face3d.methods.coefficients.augmentation import Change


class Crops(Samples):
    burst = 8

    def __init__(
        self, photos: Sequence[LabelledPhoto], camera: CameraConfig, augment: AugmentConfig | None = None
    ) -> None:
        self._photos, self._camera, self._augment = photos, camera, augment
        self._cache = PixelCache()

    def __len__(self) -> int:
        return len(self._photos)

    def describe(self, key: SampleKey) -> str:
        return self._photos[key.index].file.location

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        images, attentions, landmarks = zip(*in_threads(self._load, keys), strict=True)
        return {
            "image": stack([np.asarray(image) for image in images]).permute(0, 3, 1, 2),
            "attention": stack([np.asarray(attention) for attention in attentions])[:, None],
            "landmarks": stack(landmarks).float(),
        }

    def _load(self, key: SampleKey) -> tuple[Image.Image, Image.Image, Points]:
        photo, size = self._photos[key.index], self._camera.size
        alignment = Alignment.of(photo.landmarks, photo.size, self._camera)
        wide = alignment.widened(self._augment.margin if self._augment else 0)
        both = self._cache.get(key.index, lambda: _cut(photo, wide))
        landmarks = alignment.to_crop(photo.landmarks)
        if self._augment is None:
            return both.convert("RGB"), both.getchannel("X"), landmarks
        change = Change.sample(self._augment, key.rng())
        if self._augment.resample != "bicubic":
            warped = change.warp(both, size, Image.Resampling[self._augment.resample.upper()])
            image, attention = warped.convert("RGB"), warped.getchannel("X")
        else:
            image = change.warp(both.convert("RGB"), size, Image.Resampling.BICUBIC)
            attention = change.warp(both.getchannel("X"), size, Image.Resampling.BILINEAR)
        return change.expose(image), attention, change.move(landmarks, size)


def _cut(photo: LabelledPhoto, alignment: Alignment) -> Image.Image:
    """The crop, with its attention as a fourth channel. Not as alpha, by which Pillow would weigh the colours."""
    crop = alignment.cut(photo.file.rgb())
    file = photo.mask and replace(
        photo.mask, mapping=PixelMapping(apply_icc=False)
    )  # weights, which have no colour profile
    mask = file and image_to_upright(file.rgb().getchannel(0), photo.mask_orientation)
    attention = alignment.cut(mask) if mask else skin_attention(crop)
    return Image.merge("RGBX", [*crop.split(), attention])
