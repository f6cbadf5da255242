"""How `best` derives its settings from the data and the budget. docs/refinenet.md gives the rules in words."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Self

import numpy as np
from numpy.typing import NDArray

from accelvision_common.api import Samples
from accelvision_common.config import Budget, Choices, round_interval
from accelvision_common.data import fixed_keys, spread
from refinenet.config import OUTPUT_STRIDE, Config
from refinenet.data.dataset import SegmentationData
from refinenet.segmentation.labels import VOID

_SMALL, _BASE = "facebook/dinov2-small", "facebook/dinov2-base"
_WIDTHS = {_SMALL: 384, _BASE: 768}
_DEPTH = 12

_SURVEYED_MASKS = 24
_CELLS_ACROSS = 3  # logit cells that should span a thin object
_MAX_ENLARGEMENT = 2.2
_PATCH_STRIDES = (16, 20, 24, 32)
_PATCH_ROWS = range(16, 41)  # along an image's shorter side

_ENCODER_SHARE = 0.6  # of the budget, for all of a frozen encoder's passes
_ENOUGH_IMAGES = 240  # beyond these, finer patches gain more than further images
_MAX_VIEWS = 3  # of one image
_BASE_FLOPS = 4e14  # an hour on two cores; with less, the base encoder's fourfold cost is not worth it
_FINE_TUNED_CROPS = 24_000  # with fewer, a frozen encoder and a well-trained decoder do better
_CROPS_PER_VALIDATED = 200  # in fine-tuning, for each validation image
_MIN_VALIDATED = 8  # images
_CROP_PATCHES = 32  # along the side of a crop, in fine-tuning


@dataclass(frozen=True)
class Survey:
    """Medians over some of the training images."""

    shorter_side: float
    aspect: float
    thickness: float
    """The thickness of the thinner classes' objects, as a fraction of the shorter side."""

    @classmethod
    def of(cls, images: Samples, classes: int) -> Self:
        shapes, areas, outlines = [], np.zeros(classes), np.zeros(classes)
        for key in fixed_keys(spread(len(images), _SURVEYED_MASKS)):
            labels = images.batch([key])["labels"][0].numpy()
            shapes.append(labels.shape)
            area, outline = area_and_outline(labels, classes)
            areas, outlines = areas + area / min(labels.shape) ** 2, outlines + outline / min(labels.shape)
        thickness = 2 * areas[outlines > 0] / outlines[outlines > 0]  # for a long strip, this is its width
        return cls(
            shorter_side=median(min(shape) for shape in shapes),
            aspect=median(max(shape) / min(shape) for shape in shapes),
            thickness=float(np.quantile(thickness, 0.25, method="lower")) if len(thickness) else 1.0,
        )


def area_and_outline(labels: NDArray[np.int16], count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each class, its pixels, and the pixel edges at which it meets another label."""
    sides = []
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        differs = first != second
        sides += [first[differs], second[differs]]
    area, outline = (np.bincount(values[values != VOID], minlength=count) for values in (labels, np.concatenate(sides)))
    return area, outline


def encoder_flops(name: str, patches: float) -> float:
    """FLOPs of the linear layers and attention in one forward pass. An unknown encoder counts as the small one."""
    width = _WIDTHS.get(name, _WIDTHS[_SMALL])
    return _DEPTH * (24 * width**2 * patches + 4 * width * patches**2)


def derive(choices: Choices[Config], data: SegmentationData, budget: Budget) -> None:
    assert data.whole_train is not None
    survey = Survey.of(data.whole_train, data.labels.count)
    finest = min(max(round(survey.shorter_side * _MAX_ENLARGEMENT / 16), _PATCH_ROWS[0]), _PATCH_ROWS[-1])
    crops = budget.flops * budget.processes / (3 * encoder_flops(_SMALL, _CROP_PATCHES**2))
    if choices.is_given("encoder.frozen_levels"):
        fine_tunes = choices.config.encoder.frozen_levels < 4
    else:
        fine_tunes = crops >= _FINE_TUNED_CROPS
    if fine_tunes:
        _fine_tune(choices, survey, finest, crops, budget)
        choices.limit_validation(data.val, max(round(crops / _CROPS_PER_VALIDATED), _MIN_VALIDATED))
    else:
        _train_decoder(choices, survey, finest, data, budget)


def _may_choose_encoder(choices: Choices[Config]) -> bool:
    return not choices.config.init and not choices.is_given("encoder.weights")


def _fine_tune(choices: Choices[Config], survey: Survey, rows: int, crops: float, budget: Budget) -> None:
    enough = f"the time allows about {crops:,.0f} crops through the small encoder"
    choices.choose("encoder.frozen_levels", 0, f"fine-tuning, as {enough}")
    if crops >= 8 * _FINE_TUNED_CROPS and _may_choose_encoder(choices):
        choices.choose("encoder.name", _BASE, "the time allows four times the cost of the small encoder")
    size, stride = _working_size(choices, survey, rows)
    crop = stride * min(_CROP_PATCHES, max(size // stride, 8))
    choices.choose("stages.crop_size", crop, f"{crop // stride} patches a side")
    choices.choose("stages.batch_size", max(8, 2 * budget.processes), "large crops, at least two on each device")
    if not choices.config.init:
        choices.choose("decoder.width", 64, "the encoder now takes most of a step")
    choices.choose("decoder_optimizer.lr", 2e-3, "lower, because the encoder's features change during training")
    choices.choose("ema", 0.998, "a fine-tuned model gains from averaging")
    choices.choose("clip_norm", 1.0, "protects the pretrained weights from the first, large gradients")


def _train_decoder(
    choices: Choices[Config], survey: Survey, finest: int, data: SegmentationData, budget: Budget
) -> None:
    """The encoder is frozen and its features are cached, so it costs time per image and not per step."""
    count, passes = len(data.whole_train or ()), _ENCODER_SHARE * budget.flops
    validated = choices.limit_validation(data.val, max(round(4 * budget.minutes), _MIN_VALIDATED))
    scored = validated / budget.processes
    needed = scored + min(count, _ENOUGH_IMAGES)

    def cost(name: str, rows: float) -> float:
        return encoder_flops(name, survey.aspect * rows**2)

    is_long = budget.flops >= _BASE_FLOPS
    if is_long and (scored + count) * cost(_BASE, finest) <= passes and _may_choose_encoder(choices):
        choices.choose("encoder.name", _BASE, "the time allows every image through the larger encoder")
    name = choices.config.encoder.name
    rows = max((rows for rows in _PATCH_ROWS if rows <= finest and needed * cost(name, rows) <= passes), default=16)
    size, stride = _working_size(choices, survey, rows)
    crop = stride * max(round(192 / stride), 8)
    choices.choose("stages.crop_size", crop, "small, because the cached features already have the context")

    rows = (size or round(survey.shorter_side)) // stride
    view_bytes = survey.aspect * rows**2 * 2 * _WIDTHS.get(name, _WIDTHS[_SMALL]) * 2  # two blocks, in float16
    room = choices.config.encoder.cache_gib * 2**30 / view_bytes
    room = max(room - 2 * validated, room / 2)  # validation features are kept in float32
    views = int(min(max(min(passes / cost(name, rows) - scored, room), min(count, 16)), _MAX_VIEWS * count))
    if not choices.config.augment.rotation:
        reason = f"time and memory allow {views / count:.2g} cached views for each of {count:,} images"
        choices.choose("augment.views", views, reason)
    if budget.minutes * budget.threads >= 60 and not choices.config.init:
        choices.choose("decoder.width", 64, "there is time to train a wider one")
    choices.set_intervals(round_interval(100 * budget.minutes * min(budget.threads, 8) / 3))


def _working_size(choices: Choices[Config], survey: Survey, rows: int) -> tuple[int, int]:
    """The shorter side and the patch stride at which an image has `rows` rows of patches, and thin objects survive."""
    if choices.config.init:
        return choices.config.size, choices.config.decoder.patch_stride
    wanted = min(_CELLS_ACROSS * OUTPUT_STRIDE / survey.thickness, _MAX_ENLARGEMENT * survey.shorter_side)
    if choices.is_given("size"):
        wanted = choices.config.size or survey.shorter_side
    nearest = min(_PATCH_STRIDES, key=lambda stride: abs(math.log(stride * rows / wanted)))
    stride = choices.choose("decoder.patch_stride", nearest, f"for about {rows} patches along the shorter side")
    thickness = survey.thickness * survey.shorter_side
    reason = (
        f"the thinner classes are about {thickness:.0f} px across, where the shorter side is {survey.shorter_side:.0f}"
    )
    return choices.choose("size", stride * rows, reason), stride
