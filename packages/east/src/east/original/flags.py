"""Maps the flags of the original's Ascend port, and the names in its settings file, to our flags."""

import re
from pathlib import Path

from accelvision_common.cli import LAUNCHER, FlagTable, Given, Rule, renamed, retired, switch, value_of


def _size_of_task(task_id: str) -> int:
    return int(re.sub(r"^\dT", "", task_id))


def _switch_to(target: str) -> Rule:
    """One of our switches, given alone or with true or false."""
    return lambda name, given: [target, *given[name]]


def _untuned(target: str) -> Rule:
    """Set a threshold, and turn off the tuning that would replace it."""
    return lambda name, given: [target, value_of(name, given), "--no-tune-thresholds"]


def _default_data(given: Given) -> list[str]:
    return ["--data", "icpr"] if Path("icpr").is_dir() else []


def _image(name: str, given: Given) -> list[str]:
    """The original writes beside the image, and so has no flag for the results."""
    return ["--input", value_of(name, given), "--output", "results"]


_PREVIEWS = retired("nothing is prepared ahead; `east check --output DIR` draws samples with their labels")
_UNUSED = retired("the original does not use it either")

_TRAIN_RULES: dict[str, Rule] = {
    **dict.fromkeys(("data_dir", "data_path"), renamed("--data")),
    "train_task_id": renamed("--size", _size_of_task),
    "max_train_img_size": renamed("--size"),
    "epoch_num": renamed("--stage-epochs"),
    "val_interval": retired("--eval-every counts steps, not epochs"),
    "pth_path": renamed("--init"),
    "apex": switch("--precision", "fp16"),
    "decay": renamed("--weight-decay"),
    "validation_split_ratio": renamed("--val-fraction"),
    "locked_layers": _switch_to("--network.freeze-stem"),
    "lambda_inside_score_loss": renamed("--loss.inside"),
    "lambda_side_vertex_code_loss": renamed("--loss.code"),
    "lambda_side_vertex_coord_loss": renamed("--loss.offsets"),
    "shrink_ratio": renamed("--labels.shrink"),
    "shrink_side_ratio": renamed("--labels.end-length"),
    "pixel_threshold": _untuned("--decode.pixel-threshold"),
    "side_vertex_pixel_threshold": _untuned("--decode.side-threshold"),
    "trunc_threshold": _untuned("--decode.end-threshold"),
    "epsilon": retired("it is always 1e-4"),
    "pixel_size": retired("a cell is always 4 pixels wide"),
    "iou_threshold": retired("both measures use 0.5"),
    "total_img": retired("the images are counted"),
    "local_rank": LAUNCHER,
    **dict.fromkeys(("gen_origin_img", "draw_gt_quad", "draw_act_quad"), _PREVIEWS),
    **dict.fromkeys(("initial_epoch", "load_weights", "num_channels"), _UNUSED),
    "model_summary": retired("the start-up summary counts the parameters"),
}

TRAIN_FLAGS = FlagTable(
    _TRAIN_RULES, shared=("size", "device", "batch_size", "lr", "workers"), default_data=_default_data
)

EVALUATE_FLAGS: dict[str, Rule] = {
    "pth_path": renamed("--model"),
    "max_predict_img_size": renamed("--size"),
    "threshold": renamed("--pixel-threshold"),
    "side_vertex_pixel_threshold": renamed("--side-threshold"),
    "trunc_threshold": renamed("--end-threshold"),
    "apex": retired("scores and predictions are computed in float32"),
    "local_rank": LAUNCHER,
}

PREDICT_FLAGS: dict[str, Rule] = {
    **EVALUATE_FLAGS,
    "img_path": _image,
    "predict_cut_text_line": _switch_to("--crops"),
    "predict_write2txt": retired("res_NAME.txt is always written"),
    "quiet": retired("regions without an end are recovered, so there is nothing to report"),
}
