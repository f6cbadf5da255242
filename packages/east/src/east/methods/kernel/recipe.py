"""How `best` derives its settings from the data and the budget. docs/east.md gives the rules in words."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Self

import numpy as np
import shapely

from accelvision_common.config.recipes import BEST, Budget, Choices
from accelvision_common.config.settings import TrainConfig
from east.config import GRID, PRESETS, VGG, Config
from east.data.dataset import TextData
from east.data.records import Page
from east.geometry.polygons import length_and_thickness
from east.geometry.quads import Floats, edges, long_edge
from east.geometry.resize import MAX_ENLARGEMENT, ResizeRule
from east.geometry.shapes import to_shapely
from east.original.checkpoints import read_any
from east.spec import ModelSpec

_INHERITED = "as in the --init model"
_OF_THE_ENDS_HEAD = ("labels.end_length", "labels.favour_small", "loss.inside", "loss.code", "loss.offsets")

_SMALL_TEXT = 0.7  # of the favoured height, which the smallest tenth of the text reaches at the finest level
_LARGE_TEXT = 1.5  # the same for all but the largest fiftieth, at the coarsest
_MAX_OCTAVES = 6
_MAX_SIZE = 2560
_CROP_RANGE = (128, 384)

_UPRIGHT = 0.98  # of the outlines, since a few slips do not make a data set rotated
_LEVEL = 1.0  # degrees
_CURVED = 0.03  # of the outlines
_BENT = 0.85  # of its quad, that a curved outline fills at most

_LINE_ASPECT = 3.7  # the median word is shorter, for its height, and the median line longer
_WORDS_IN_A_LINE = 3

_MAX_CROPS_PER_TEXT = 30  # beyond which the network memorises the labelled texts
_FEW_TEXTS = 300  # below which half of the crops are rendered, and else a quarter

# A budget is counted in the pixels that it can train a ResNet-18 on, to stride 16. Ten minutes of two cores are 4e8.
_FLOPS_PER_PIXEL = 2e5
_LONG_RUN, _VERY_LONG_RUN = 3e9, 5e10
_LONG_RUN_CONTEXT = 1.5  # a factor on the crops' sides
_LARGE_ENCODER = "resnet50.a1_in1k"
_INTERVAL, _LONGEST_INTERVAL = 0.7, 5000  # between validations: a share of the nominal steps, and steps
_ONLY_AT_THE_END = 50_000  # steps, more than a short run has
_VALIDATED, _MIN_VALIDATED = 0.08, 16  # a share of the budget's pixels, each at a third of the cost; and images


@dataclass(frozen=True)
class Survey:
    """What the training labels show. Arrays have a value for each text, but for `sizes`."""

    heights: Floats
    aspects: Floats
    tilts: Floats
    """Of the long sides, in degrees from the horizontal: 0 to 90."""
    fills: Floats
    """The share of its quad that an outline fills."""
    is_upright: Floats
    sizes: Floats
    """(images, 2)."""

    @classmethod
    def of(cls, pages: Sequence[Page]) -> Self:
        polygons = [polygon for page in pages for polygon in page.texts]
        quads = np.concatenate([page.quads[~page.ignored] for page in pages])
        lengths, heights = np.array([length_and_thickness(polygon) for polygon in polygons]).T
        sides = np.abs(edges(quads))
        angles = np.degrees(np.arctan2(sides[..., 1], sides[..., 0]))
        fills = shapely.area(to_shapely(polygons)) / shapely.area(to_shapely(quads))
        return cls(
            heights=heights,
            aspects=lengths / heights,
            tilts=angles[np.arange(len(quads)), long_edge(quads)],
            fills=fills,
            is_upright=(np.minimum(angles, 90 - angles).max(axis=1) <= _LEVEL) & (fills > _BENT),
            sizes=np.array([page.size for page in pages], float),
        )


def derive(choices: Choices[Config], data: TextData, budget: Budget) -> None:
    survey = Survey.of(data.pages)
    pixels = budget.flops * budget.processes / _FLOPS_PER_PIXEL
    parent = read_any(choices.config.init).spec if choices.config.init else None
    if parent:
        _keep_network(choices, parent)
    _choose_network(choices, pixels)
    if parent and not any(choices.is_given(f"resize.{name}") for name in ("mode", "scale", "text_height")):
        _keep_scales(choices, parent.resize)
    else:
        _choose_scales(choices, survey)
    _choose_shape(choices, survey)
    crops = pixels / _choose_crops(choices, survey, pixels)
    _choose_rendering(choices, survey, crops)
    _choose_schedule(choices, pixels, crops, budget)
    _limit_validation(choices, survey, data, pixels)


def _keep_network(choices: Choices[Config], parent: ModelSpec) -> None:
    for name in ("head", "encoder", "levels", "width"):
        choices.choose(f"network.{name}", getattr(parent, name), _INHERITED)
    TrainConfig.require_own_method(choices.config, PRESETS[BEST])  # `Config` has waited for the head
    choices.choose("labels.shrink", parent.shrink, _INHERITED)
    if choices.config.network.head == "ends":
        for name in _OF_THE_ENDS_HEAD:
            choices.choose(name, attrgetter(name)(PRESETS["quick"]), "as in quick, which also has the ends head")


def _keep_scales(choices: Choices[Config], parent: ResizeRule) -> None:
    values = asdict(parent)
    size = values.pop("size")
    if not choices.is_given("sizes"):
        choices.choose("size", size, _INHERITED)
    if parent.mode not in ("scale", "pyramid"):
        values = {name: values[name] for name in ("mode", "resampling")}
    for name, value in values.items():
        if value is not None:
            choices.choose(f"resize.{name}", value, _INHERITED)


def _choose_scales(choices: Choices[Config], survey: Survey) -> None:
    if choices.config.network.head == "ends":
        choices.choose("resize.mode", "scale", "a pyramid needs the kernel head")
    resize = choices.config.resize
    if resize.mode not in ("scale", "pyramid"):
        return
    small, large = np.quantile(survey.heights, [0.1, 0.98]).tolist()
    wanted = round(min(_SMALL_TEXT * resize.text_height / small, MAX_ENLARGEMENT), 2)
    scale = choices.choose("resize.scale", wanted, f"a tenth of the text is under {small:.0f} px high") or wanted
    shortest = 0.5 * scale * np.quantile(survey.sizes.max(axis=1), 0.05)
    if not choices.is_given("sizes"):
        reason = "an image far smaller than those of training is enlarged more"
        choices.choose("size", _on_grid(shortest, 2 * GRID, _MAX_SIZE // 2), reason)
    largest = 1.1 * scale * math.sqrt(np.quantile(survey.sizes.prod(axis=1), 0.95))
    reason = "an image far larger than those of training is enlarged less"
    choices.choose("resize.max_size", _on_grid(largest, max(choices.config.stage_sizes), math.inf), reason)
    if resize.mode == "pyramid":
        octaves = 1 + math.ceil(math.log2(max(large * scale / (_LARGE_TEXT * resize.text_height), 1)))
        choices.choose("resize.octaves", min(octaves, _MAX_OCTAVES), f"the largest text is about {large:.0f} px high")


def _choose_shape(choices: Choices[Config], survey: Survey) -> None:
    curved, has_kernels = float((survey.fills < _BENT).mean()), choices.config.network.head == "kernel"
    if survey.is_upright.mean() >= _UPRIGHT:
        choices.choose("decode.shape", "upright", "the labels are upright boxes")
        choices.choose(
            "decode.pixel_threshold", 0.35, "where tuning starts: on a page, lines break more than they merge"
        )
        choices.choose("decode.min_confidence", 0.65, "and little else looks like text")
    elif curved >= _CURVED and has_kernels:
        choices.choose("decode.shape", "polygon", f"{curved:.0%} of the labels bend")
    else:
        choices.choose("decode.shape", "rotated", "the labels are not all upright")
    if choices.config.decode.shape == "upright":  # a rotated box would no longer be one, so the defaults stay
        return
    tilt = float(np.quantile(survey.tilts, 0.9))
    rotation = float(np.clip(5 * round(tilt / 5), 15, 90))
    choices.choose("augment.rotation", rotation, f"a tenth of the text tilts by over {tilt:.0f} degrees")
    choices.choose("augment.rotated", 0.6, "the others keep the angles that the data has")
    if has_kernels:
        choices.choose("augment.mirrored", 0.3, "no page layout depends on left and right")


def _choose_crops(choices: Choices[Config], survey: Survey, pixels: float) -> int:
    """Returns a crop's pixels."""
    aspect = float(np.quantile(survey.aspects, 0.85))
    context = 1 if pixels < _LONG_RUN else _LONG_RUN_CONTEXT
    width = _on_grid(context * aspect * choices.config.resize.text_height, context * _CROP_RANGE[0], _CROP_RANGE[1])
    width = choices.choose("augment.crop", width, f"most texts are up to {aspect:.0f} times as long as high")
    has_kernels = choices.config.network.head == "kernel"
    if width and has_kernels and not choices.is_given("augment.crop") and np.quantile(survey.tilts, 0.75) < 45:
        choices.choose("augment.crop_height", _on_grid(0.6 * width, 96, width), "most text runs across the image")
    width = width or max(choices.config.stage_sizes)
    return int(width * (choices.config.augment.crop_height or width))


def _choose_network(choices: Choices[Config], pixels: float) -> None:
    network = choices.config.network
    if pixels < _LONG_RUN and network.pretrained and network.encoder != VGG:
        choices.choose("network.freeze_stem", True, "saves a fifth of each step, and the time is short")
    if pixels >= _VERY_LONG_RUN and not choices.is_given("network.weights") and not choices.config.init:
        choices.choose("network.encoder", _LARGE_ENCODER, "there is time for three times the cost")


def _choose_rendering(choices: Choices[Config], survey: Survey, crops: float) -> None:
    count = len(survey.heights)
    if crops >= _MAX_CROPS_PER_TEXT * count and choices.config.network.head == "kernel":
        reason = f"each of the {count:,} labelled texts would get some {crops / count:,.0f} crops"
        choices.choose("augment.rendered", 0.5 if count < _FEW_TEXTS else 0.25, reason)
    if choices.config.augment.rendered:
        words = 1 if np.median(survey.aspects) < _LINE_ASPECT else _WORDS_IN_A_LINE
        choices.choose("augment.rendered_words", words, f"the labels look like {'words' if words == 1 else 'lines'}")


def _choose_schedule(choices: Choices[Config], pixels: float, crops: float, budget: Budget) -> None:
    size = 8 if pixels < _LONG_RUN else 16 if pixels < _VERY_LONG_RUN else 32
    reason = f"the time allows some {crops:,.0f} crops"
    steps = crops / (choices.choose("batch_size", max(size, 4 * budget.processes), reason) or size)
    if pixels >= _LONG_RUN:
        choices.choose("lr", 1e-3, "a long run needs less, and keeps more of the pretrained weights")
        choices.choose("ema", 0.999, "and can average over more steps")
    interval = int(np.clip(100 * round(steps * _INTERVAL / 100), 100, _LONGEST_INTERVAL))
    choices.choose("save_every", interval, "a few times in the run")
    if pixels < _LONG_RUN and choices.config.patience is None:
        choices.choose("eval_every", _ONLY_AT_THE_END, "only at the end: before that, a better score would be luck")
    else:
        choices.choose("eval_every", interval, "a few times in the run")


def _limit_validation(choices: Choices[Config], survey: Survey, data: TextData, pixels: float) -> None:
    resize = choices.config.resize
    each = min(survey.sizes.prod(axis=1).mean() * (resize.scale or 1) ** 2, (resize.max_size or math.inf) ** 2)
    if resize.mode in ("squash", "fit"):
        each = max(choices.config.stage_sizes) ** 2
    most = max(round(_VALIDATED * pixels / each), _MIN_VALIDATED)
    if len(data.val or ()) > most:
        choices.choose("max_val_samples", most, "more would take the time from training")


def _on_grid(side: float, least: float, most: float) -> int:
    return GRID * round(min(max(side, least), most) / GRID)
