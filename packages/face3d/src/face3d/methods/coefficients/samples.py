"""Batches: `image` (B, 3, S, S) and `attention` (B, 1, S, S) in uint8, and `landmarks` (B, 68, 2) in the crop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from accelvision_common.data.samples import Batch, SampleKey, Samples, in_threads, stack
from accelvision_common.media.pixel_cache import PixelCache
from accelvision_common.media.pixel_mapping import PixelMapping
from face3d.config import AugmentConfig, CameraConfig, Config
from face3d.data.orientation import image_to_upright
from face3d.data.records import FaceRecord
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points
from face3d.methods.coefficients.augmentation import Augmentation
from face3d.spec import ModelSpec


class Crops(Samples):
    burst = 8

    def __init__(
        self, records: Sequence[FaceRecord], camera: CameraConfig, augment: AugmentConfig | None = None
    ) -> None:
        self._records, self._camera, self._augment = records, camera, augment
        self._cache = PixelCache()

    def __len__(self) -> int:
        return len(self._records)

    def describe(self, key: SampleKey) -> str:
        return self._records[key.index].file.location

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        images, attentions, landmarks = zip(*in_threads(self._load, keys), strict=True)
        return {
            "image": stack([np.asarray(image) for image in images]).permute(0, 3, 1, 2),
            "attention": stack([np.asarray(attention) for attention in attentions])[:, None],
            "landmarks": stack(landmarks).float(),
        }

    def _load(self, key: SampleKey) -> tuple[Image.Image, Image.Image, Points]:
        record, size = self._records[key.index], self._camera.size
        alignment = Alignment.of(record.landmarks, record.size, self._camera)
        wide = alignment.widened(self._augment.margin if self._augment else 0)
        rgbx = self._cache.get(key.index, lambda: _cut(record, wide))
        landmarks = alignment.to_crop(record.landmarks)
        if self._augment is None:
            return rgbx.convert("RGB"), rgbx.getchannel("X"), landmarks
        augmentation = Augmentation.sample(self._augment, key.rng())
        if self._augment.resample != "bicubic":
            warped = augmentation.warp(rgbx, size, Image.Resampling[self._augment.resample.upper()])
            image, attention = warped.convert("RGB"), warped.getchannel("X")
        else:
            image = augmentation.warp(rgbx.convert("RGB"), size, Image.Resampling.BICUBIC)
            attention = augmentation.warp(rgbx.getchannel("X"), size, Image.Resampling.BILINEAR)
        return augmentation.adjust_colours(image), attention, augmentation.warp_points(landmarks, size)


def training_samples(records: Sequence[FaceRecord], config: Config, face_model: object) -> Crops:
    return Crops(records, config.camera, config.augment)


def scored_samples(records: Sequence[FaceRecord], settings: Config | ModelSpec) -> Crops:
    return Crops(records, settings.camera)


def _cut(record: FaceRecord, alignment: Alignment) -> Image.Image:
    """The crop, with its attention as a fourth channel. Pillow would multiply an alpha channel into the colours."""
    crop = alignment.cut(record.file.rgb())
    file = record.mask and replace(record.mask, mapping=PixelMapping(apply_icc=False))  # its values are not colours
    mask = file and image_to_upright(file.rgb().getchannel(0), record.mask_orientation)
    attention = alignment.cut(mask) if mask else skin_attention(crop)
    return Image.merge("RGBX", [*crop.split(), attention])
