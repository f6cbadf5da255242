"""Translates the flags of the Ascend port and of Light-Weight RefineNet's trainers into ours."""

from pathlib import Path

from accelvision_common.cli import LAUNCHER, FlagTable, Given, Rule, renamed, retired, value_of
from accelvision_common.errors import UserError, require
from accelvision_common.io import read_text
from refinenet.config import MOBILENET
from refinenet.original.first_trainer import (
    FIRST_TRAINER_ALIASES,
    FIRST_TRAINER_RULES,
    first_trainer_recipe,
    for_all_stages,
)

_IMAGENET = {"img_mean": ("0.485", "0.456", "0.406"), "img_std": ("0.229", "0.224", "0.225")}
_ORIGINAL_STAGES = 3
_NYUD, _VOC = "datasets/nyud", "datasets/voc"
_DEFAULT_LISTS = {"train": "data/train.nyu", "val": "data/val.nyu"}
_TRUTH = {"1": True, "true": True, "0": False, "false": False}


def _truth(value: str) -> bool:
    return _TRUTH[value.lower()]


def _backbone(name: str, given: Given) -> list[str]:
    """101 keeps the preset's decoder, since both originals have it. Only Light-Weight RefineNet has the others."""
    value = value_of(name, given)
    require(value in ("50", "101", "152", MOBILENET), f"--enc-backbone is 50, 101, 152 or mbv2, not {value}.")
    encoder = ["--encoder.name", MOBILENET if value == MOBILENET else f"resnet{value}.tv_in1k"]
    decoder = ["--decoder.arch", "mobile" if value == MOBILENET else "light", "--decoder.pool-at-stride-4"]
    return encoder if value == "101" else [*encoder, *decoder]


def _normalisation(name: str, given: Given) -> list[str]:
    """Pixels are always divided by 255 here, so another scale is folded into the mean and the deviation."""
    try:
        factor = 255 * float(value_of("img_scale", given, default=str(1 / 255)))
        mean, std = ([str(float(value) / factor) for value in given.get(key, _IMAGENET[key])] for key in _IMAGENET)
    except (ValueError, ZeroDivisionError):
        raise UserError("--img-scale takes a number above 0, and --img-mean and --img-std three numbers.") from None
    return ["--encoder.mean", *mean, "--encoder.std", *std]


def _stage_lengths(name: str, given: Given) -> list[str]:
    epochs = list(given.get("epochs_per_stage", ["100"]))
    is_one_each = len(epochs) > 1 or "num_segm_epochs" in given  # the first trainer repeats no value
    implied = len(epochs) if is_one_each else len(given.get("stage_names", ())) or _ORIGINAL_STAGES
    count = value_of("num_stages", given, default=str(implied))
    require(count.isdecimal() and 1 <= int(count) <= 100, f"--num-stages must be from 1 to 100, not {count}.")
    require(
        len(epochs) in (1, int(count)),
        f"--epochs-per-stage has {len(epochs)} values for {count} stages. Give one value for all, or one for each.",
    )
    return ["--stages.epochs", *epochs * (int(count) // len(epochs))]


def _stages(name: str, given: Given) -> list[str]:
    """The paper preset names a subset for each of its two stages, which does not fit another number of stages."""
    lengths = _stage_lengths(name, given)
    return lengths if "stage_names" in given or len(lengths[1:]) == 2 else [*lengths, "--stages.subset", "all"]


def _reads_lists(given: Given, list_flag: str) -> bool:
    kind = value_of("dataset_type", given, default="densetorch")
    require(kind in ("densetorch", "torchvision"), f"--dataset-type is densetorch or torchvision, not {kind}.")
    return kind == "densetorch" and list_flag in given


def _paths(name: str, given: Given) -> list[str]:
    require(given.get(name), f"--{name} needs a value.")
    return [str(Path(value).expanduser().resolve()) for value in given[name]]


def _lists_files_in(listing: str, root: str) -> bool:
    """Light-Weight RefineNet ships its default lists, so check that the files they name exist."""
    entries = read_text(Path(listing)).split(maxsplit=1) if Path(listing).is_file() else []
    return bool(entries) and not Path(entries[0]).is_absolute() and Path(root, entries[0]).is_file()


def _with_defaults(given: Given) -> Given:
    """Fill in the originals' default lists and roots, where the list's files exist under the root."""
    completed = dict(given)
    for split, default in _DEFAULT_LISTS.items():
        names = f"{split}_list_path", f"{split}_dir"
        if split == "val" and completed.keys() == given.keys() and given.keys().isdisjoint(names):
            break  # the user's own training data is not validated on NYUD
        listing, root = (given.get(names[0]) or [default])[0], (given.get(names[1]) or [_NYUD])[0]
        if _lists_files_in(listing, root):
            completed = {names[0]: [listing], names[1]: [root], **completed}
    return completed


def _default_data(given: Given) -> list[str]:
    if value_of("dataset_type", given, default="densetorch") == "torchvision":
        return ["--data", _VOC] if Path(_VOC).is_dir() else []
    data = _data(given)
    return [*data, *([] if "config" in given else ["--preset", "light-nyud"])] if data else []


def _given_data(name: str, given: Given) -> list[str]:
    return _data(given) if {"train_dir", "train_list_path"} & given.keys() else []


def _data(given: Given) -> list[str]:
    completed = _with_defaults(given)
    training = _training_data(completed)
    return [*training, *_validation_data(completed)] if training else []


def _training_data(given: Given) -> list[str]:
    lists = _reads_lists(given, "train_list_path")
    if not lists and "train_dir" not in given:
        return []
    data = _paths("train_list_path" if lists else "train_dir", given)
    roots = ["--stages.root", *_paths("train_dir", given)] if lists and "train_dir" in given else []
    return ["--data", data[0], *(["--stages.data", *data] if len(set(data)) > 1 else []), *roots]


def _validation_data(given: Given) -> list[str]:
    if not _reads_lists(given, "val_list_path"):
        return ["--val-data", value_of("val_dir", given)] if "val_dir" in given else []
    root = ["--val-root", *_paths("val_dir", given)] if "val_dir" in given else []
    return ["--val-data", for_all_stages("val_list_path", given), *root]


def _evaluate(name: str, given: Given) -> list[str]:
    raise UserError("--evaluate is a command here: `refinenet evaluate --model MODEL --data PATH`.")


def _optimizer_flags(short: str, group: str) -> dict[str, Rule]:
    names = {
        "optim_type": "algorithm",
        "lr": "lr",
        "momentum": "momentum",
        "weight_decay": "weight-decay",
        "scheduler_type": "schedule",
        "lr_gamma": "gamma",
    }
    return {f"{short}_{theirs}": renamed(f"--{group}.{ours}") for theirs, ours in names.items()}


_RULES: dict[str, Rule] = {
    "enc_backbone": _backbone,
    "enc_pretrained": renamed("--encoder.pretrained", _truth),
    **dict.fromkeys(("img_scale", "img_mean", "img_std"), _normalisation),
    "augmentations_type": renamed("--augment.recipe"),
    **dict.fromkeys(("dataset_type", "train_dir", "train_list_path"), _given_data),
    **dict.fromkeys(("val_dir", "val_list_path"), lambda name, given: _validation_data(_with_defaults(given))),
    "val_batch_size": retired("validation takes each image at its own size"),
    "stage_names": renamed("--stages.subset", str.lower),
    **dict.fromkeys(("train_download", "val_download"), retired("fetch the data once, and give its root as --data")),
    **dict.fromkeys(("num_stages", "epochs_per_stage"), _stages),
    "train_batch_size": renamed("--stages.batch-size"),
    "crop_size": renamed("--stages.crop-size"),
    "shorter_side": renamed("--stages.shorter-side"),
    "low_scale": renamed("--stages.low-scale"),
    "high_scale": renamed("--stages.high-scale"),
    "freeze_bn": renamed("--stages.batch-norm", lambda value: "frozen" if _truth(value) else "train"),
    "grad_norm": renamed("--stages.clip-norm"),
    "val_every": retired("--eval-every counts steps between validations"),
    **_optimizer_flags("enc", "encoder-optimizer"),
    **_optimizer_flags("dec", "decoder-optimizer"),
    "ckpt_dir": renamed("--output"),
    "ckpt_path": lambda name, given: ["--init", path] if (path := value_of(name, given)) else [],
    "random_seed": renamed("--seed"),
    # Only in the Ascend port.
    "device_type": renamed("--device", lambda value: "cuda" if value == "gpu" else value),
    **dict.fromkeys(("device_list", "local_rank"), LAUNCHER),
    # Only in the first trainer.
    "evaluate": _evaluate,
    "num_workers": renamed("--workers"),
    "print_every": renamed("--log-every"),
}

TRAIN_FLAGS = FlagTable(
    _RULES | FIRST_TRAINER_RULES,
    aliases=FIRST_TRAINER_ALIASES,
    shared=("num_classes", "ignore_label", "batch_size"),
    default_data=_default_data,
    recipe=first_trainer_recipe,
)
