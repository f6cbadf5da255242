"""Translates the original's flags into ours."""

from pathlib import Path

from accelvision_common.cli import (
    LAUNCHER,
    OWN_CHECKPOINT,
    SAMPLES,
    FlagTable,
    Given,
    Rule,
    count_or_all,
    experiment_folder,
    gpu_ids,
    renamed,
    retired,
    switch,
    value_of,
)
from accelvision_common.errors import require

_DEFAULT_FILES = {
    "--data": "datalist/train/masks.txt",
    "--val-data": "datalist/val/masks.txt",
    "--face-model": "BFM",
    "--arcface": "checkpoints/recog_model/ms1mv3_arcface_r50_fp16/backbone.pth",
    "--network.weights": "checkpoints/init_model/resnet50-0676ba61.pth",
}
_AUGMENTATIONS = {
    "shift": ("shift_pixs", "--augment.shift"),
    "scale": ("scale_delta", "--augment.scale"),
    "rot": ("rot_angle", "--augment.rotation"),
}


def _is_true(name: str, given: Given, default: str = "true") -> bool:
    """The original's switches take a value, or stand alone for true."""
    value = "true" if given.get(name) == () else value_of(name, given, default).lower()
    require(value in ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0"), f"--{name} must be true or false.")
    return value[0] in "yt1"


def _boolean(target: str) -> Rule:
    return lambda name, given: [target, str(_is_true(name, given))]


def _experiment(given: Given) -> Path:
    return experiment_folder(given, "face_recon")


def _run_folder(name: str, given: Given) -> list[str]:
    return ["--output", str(_experiment(given))]


def _weights_in(folder: Path, given: Given) -> Path:
    """The original's file that --epoch picks, unless the folder is a run of ours."""
    file = folder / f"epoch_{value_of('epoch', given, default='latest')}.pth"
    return folder if (folder / "config.yaml").exists() and not file.exists() else file


def _start_from(name: str, given: Given) -> list[str]:
    """A run of ours resumes by itself. An original's run has only weights to start from."""
    own = _experiment(given)
    if "pretrained_name" in given:
        return ["--init", str(_weights_in(own.parent / value_of("pretrained_name", given), given))]
    if "continue_train" not in given:
        return list(retired("it picks the file for --continue_train or --pretrained_name")(name, given))
    weights = _weights_in(own, given)
    return [*_run_folder(name, given), *([] if weights == own else ["--init", str(weights)])]


def _data_root(name: str, given: Given) -> list[str]:
    """Also adds the original's default lists, if they exist. A --data flag comes later, so it overrides them."""
    arguments = ["--data-root", value_of(name, given)]
    for theirs, ours, split in (("flist", "--data", "train"), ("flist_val", "--val-data", "val")):
        default = Path("datalist", split, "masks.txt")
        if theirs not in given and "flist" not in given and default.is_file():
            arguments += [ours, str(default)]
    return arguments


def _default_data(given: Given) -> list[str]:
    """The original's default lists, and those of its other default files that exist."""
    if not Path(_DEFAULT_FILES["--data"]).is_file():
        return []
    present = {ours: path for ours, path in _DEFAULT_FILES.items() if Path(path).exists()}
    if {"net_recon", "network.encoder", "preset"} & given.keys() and given.get("net_recon") != ("resnet50",):
        present.pop("--network.weights", None)
    return [token for pair in present.items() for token in pair]


def _ignored_on_resume(given: Given, stored: object) -> dict[str, str]:
    ignored = {"continue_train": "", "pretrained_name": "", "epoch": OWN_CHECKPOINT, "epoch_count": OWN_CHECKPOINT}
    return ignored if "continue_train" in given else {}


def _augmentation(name: str, given: Given) -> list[str]:
    words = value_of("preprocess", given, default="shift_scale_rot_flip") if _is_true("use_aug", given) else ""
    arguments = ["--augment.flip", str("flip" in words)]
    for word, (amount, ours) in _AUGMENTATIONS.items():
        if word not in words:
            arguments += [ours, "0"]
        elif amount in given:
            arguments += [ours, value_of(amount, given).removesuffix(".0")]
    return arguments


def _backbone(name: str, given: Given) -> list[str]:
    value = value_of(name, given)
    require(value in ("resnet18", "resnet34", "resnet50"), "--net_recon must be resnet18, resnet34 or resnet50.")
    return ["--network.encoder", f"{value}.tv_in1k"]


def _head(name: str, given: Given) -> list[str]:
    return ["--network.head", "random" if _is_true(name, given) else "pooled"]


def _basel(name: str, given: Given) -> list[str]:
    folder = Path(value_of("bfm_folder", given, default="BFM"))
    return ["--face-model", str(folder / value_of("bfm_model", given) if "bfm_model" in given else folder)]


def _only(allowed: str) -> Rule:
    def rule(name: str, given: Given) -> list[str]:
        require(value_of(name, given) == allowed, f"--{name} can only be {allowed}.")
        return []

    return rule


_RENDERER = retired("the renderer is plain torch, and runs on any device")
_WHOLE_VALIDATION = retired("every validation image is scored once, in batches of a fixed size")

_TRAIN_RULES: dict[str, Rule] = {
    **dict.fromkeys(("name", "checkpoints_dir", "suffix"), _run_folder),
    "data_root": _data_root,
    "flist": renamed("--data"),
    "flist_val": renamed("--val-data"),
    "max_dataset_size": renamed("--max-samples", count_or_all),
    **dict.fromkeys(("batch_size_val", "eval_batch_nums"), _WHOLE_VALIDATION),
    "num_threads": renamed("--workers"),
    "serial_batches": switch("--no-shuffle"),
    **dict.fromkeys(("use_aug", "preprocess", "shift_pixs", "scale_delta", "rot_angle"), _augmentation),
    "n_epochs": renamed("--schedule.epochs"),
    "lr_policy": renamed("--schedule.policy"),
    "lr_decay_epochs": renamed("--schedule.step-epochs"),
    "epoch_count": renamed("--schedule.first-epoch"),
    "net_recon": _backbone,
    "init_path": renamed("--network.weights"),
    "use_last_fc": _head,
    "net_recog": retired("the depth is read from the weights"),
    "net_recog_path": renamed("--arcface"),
    "use_predef_M": _boolean("--loss.align-by-labels"),
    **dict.fromkeys(("bfm_folder", "bfm_model"), _basel),
    "use_crop_face": _boolean("--loss.inner-face"),
    "focal": renamed("--camera.focal"),
    "center": renamed("--camera.size", lambda value: round(2 * float(value))),
    "camera_d": renamed("--camera.distance"),
    "z_near": renamed("--camera.near"),
    "z_far": renamed("--camera.far"),
    "use_opengl": _RENDERER,
    **{f"w_{loss}": renamed(f"--loss.{loss}") for loss in ("color", "feat", "lm", "reg", "gamma", "reflc")},
    **{f"w_{part}": renamed(f"--loss.reg-{part}") for part in ("id", "exp", "tex")},
    "print_freq": renamed("--log-every"),
    "evaluation_freq": renamed("--eval-every"),
    "save_latest_freq": renamed("--save-every"),
    "display_per_batch": retired("intervals are always counted in steps"),
    **dict.fromkeys(("save_epoch_freq", "save_by_iter"), retired("--keep-every N keeps checkpoints permanently")),
    **dict.fromkeys(("display_freq", "vis_batch_nums", "add_image"), SAMPLES),
    "verbose": retired("config.yaml in the run folder has every setting"),
    **dict.fromkeys(("continue_train", "pretrained_name", "epoch"), _start_from),
    "gpu_ids": gpu_ids,
    **dict.fromkeys(("use_ddp", "ddp_port", "world_size"), LAUNCHER),
    "model": _only("facerecon"),
    "dataset_mode": _only("flist"),
    "phase": _only("train"),
}

TRAIN_FLAGS = FlagTable(
    _TRAIN_RULES, shared=("lr", "batch_size"), default_data=_default_data, ignored_on_resume=_ignored_on_resume
)


def _model_and_results(name: str, given: Given) -> list[str]:
    """The original's own folder for results is the default --output."""
    folder, epoch = _experiment(given), value_of("epoch", given, default="latest")
    images = Path(value_of("img_folder", given, default="examples"))
    results = folder / "results" / images.name / f"epoch_{epoch}_000000"
    return ["--model", str(_weights_in(folder, given)), "--input", str(images), "--output", str(results)]


_STORED = retired("the model file records it")

PREDICT_FLAGS: dict[str, Rule] = {
    **dict.fromkeys(("name", "checkpoints_dir", "suffix", "epoch", "img_folder"), _model_and_results),
    **dict.fromkeys(("bfm_folder", "bfm_model"), _basel),
    **dict.fromkeys(("net_recon", "use_last_fc", "init_path"), _STORED),
    **dict.fromkeys(("focal", "center", "camera_d", "z_near", "z_far"), retired("`face3d convert` takes the camera")),
    "use_opengl": _RENDERER,
    "gpu_ids": gpu_ids,
    **dict.fromkeys(("use_ddp", "ddp_port", "world_size"), LAUNCHER),
    **dict.fromkeys(("phase", "dataset_mode"), retired("--input names the images")),
}
