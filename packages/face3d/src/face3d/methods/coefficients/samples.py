"""Batches: `image` (B, 3, S, S) and `attention` (B, 1, S, S) in uint8, and `landmarks` (B, 68, 2) in the crop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from accelvision_common.api import Batch, SampleKey
from accelvision_common.data import in_threads, stack
from accelvision_common.media import PixelCache, PixelMapping, turned_upright
from face3d.config import AugmentConfig, CameraConfig, Config
from face3d.data.records import FaceRecord, FaceSamples, stack_crops
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points
from face3d.methods.coefficients.augmentation import Augmentation
from face3d.spec import ModelSpec


class Crops(FaceSamples):
    burst = 8

    def __init__(
        self, records: Sequence[FaceRecord], camera: CameraConfig, augment: AugmentConfig | None = None
    ) -> None:
        self.records, self._camera, self._augment = records, camera, augment
        self._cache = PixelCache()

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        images, attentions, landmarks = zip(*in_threads(self._load, keys), strict=True)
        return stack_crops(images, landmarks) | {"attention": stack([np.asarray(one) for one in attentions])[:, None]}

    def _load(self, key: SampleKey) -> tuple[Image.Image, Image.Image, Points]:
        record, size = self.records[key.index], self._camera.size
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
    if record.mask is None:
        attention = skin_attention(crop)
    else:
        mask = replace(record.mask, mapping=PixelMapping(apply_icc=False)).rgb()  # its values are not colours
        attention = alignment.cut(turned_upright(mask.getchannel(0), record.mask_orientation))
    return Image.merge("RGBX", [*crop.split(), attention])
