"""Translates the flags of the original and of its Ascend port to ours."""

import re
from collections.abc import Sequence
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
from cyclegan.config import Config
from cyclegan.original.files import find_generator

# Upstream's names until 2018, which many tutorials and forks still have.
_ALIASES = {
    "which_model_netG": "netG",
    "which_model_netD": "netD",
    "which_direction": "direction",
    "which_epoch": "epoch",
    "batchSize": "batch_size",
    "loadSize": "load_size",
    "fineSize": "crop_size",
    "nThreads": "num_threads",
    "resize_or_crop": "preprocess",
}
_TRAIN_ALIASES = {
    "niter": "n_epochs",
    "niter_decay": "n_epochs_decay",
    "identity": "lambda_identity",
    "display_single_pane_ncols": "display_ncols",
}
_SHARED = (
    *("lr", "beta1", "pool_size", "init_type", "init_gain", "preprocess"),
    *("load_size", "crop_size", "no_flip", "direction", "batch_size"),
)


def _generator(name: str, given: Given) -> list[str]:
    value = value_of(name, given)
    if blocks := re.fullmatch(r"resnet_(\d+)blocks", value):
        return ["--generator.arch", "resnet", "--generator.blocks", blocks[1]]
    require(value in ("unet_128", "unet_256"), "--netG is resnet_9blocks, resnet_6blocks, unet_128 or unet_256.")
    return ["--generator.arch", "unet", "--generator.levels", "7" if value == "unet_128" else "8"]


def _discriminator(name: str, given: Given) -> list[str]:
    value = value_of("netD", given, default="basic")
    require(value in ("basic", "n_layers", "pixel"), "--netD is basic, n_layers or pixel.")
    layers = value_of("n_layers_D", given, default="3") if value == "n_layers" else "3"
    return ["--discriminator.arch", "pixel" if value == "pixel" else "patch", "--discriminator.layers", layers]


def _norm(name: str, given: Given) -> list[str]:
    value = value_of(name, given)
    norm, extra = ("batch", ["--sync-bn"]) if value == "syncbatch" else (value, [])
    return ["--generator.norm", norm, "--discriminator.norm", norm, *extra]


def _experiment(given: Given) -> Path:
    return experiment_folder(given, "experiment_name")


def _tag(given: Given) -> str:
    iteration = value_of("load_iter", given, default="0")
    return f"iter_{iteration}" if iteration != "0" else value_of("epoch", given, default="latest")


def _run_folder(name: str, given: Given) -> list[str]:
    return ["--output", str(_experiment(given))]


def _continue_train(name: str, given: Given) -> list[str]:
    """Our runs resume automatically. An original's run provides only initial weights."""
    folder = _experiment(given)
    weights = find_generator(folder, _tag(given)) or folder / f"{_tag(given)}_net_G_A.pth"
    is_ours = (folder / "config.yaml").exists() and not weights.exists()
    return [*_run_folder(name, given), *([] if is_ours else ["--init", str(weights)])]


def _only_with_continue(name: str, given: Given) -> list[str]:
    return [] if "continue_train" in given else list(retired("it picks the file for --continue_train")(name, given))


def _model(name: str, given: Given) -> list[str]:
    """`_recipe` chooses the preset. Under another one, pix2pix still means learning from pairs."""
    value = value_of(name, given)
    require(value in ("cycle_gan", "pix2pix"), f"Only --model cycle_gan and pix2pix are trained here, not {value}.")
    return ["--paired"] if value == "pix2pix" else []


def _cyclegan_only(target: str) -> Rule:
    """The original accepts these flags with pix2pix, and ignores them."""

    def rule(name: str, given: Given) -> Sequence[str]:
        is_pix2pix = ("pix2pix",) in (given.get("model"), given.get("preset"))
        return (retired("pix2pix does not use it") if is_pix2pix else renamed(target))(name, given)

    return rule


def _npu(name: str, given: Given) -> list[str]:
    return ["--device", "npu"] if value_of(name, given) == "1" else []


def _line_scale(name: str, given: Given) -> list[str]:
    """The port warms up, and scales its learning rate, only on several devices."""
    if "," not in value_of("pu_ids", given, default="0,1"):
        return list(retired("on one device the port ignores it too")(name, given))
    return ["--schedule.policy", "warmup", "--schedule.scale", value_of(name, given)]


_UPSTREAM_RULES: dict[str, Rule] = {
    "dataroot": renamed("--data"),
    **dict.fromkeys(("name", "checkpoints_dir", "suffix"), _run_folder),
    "model": _model,
    "gpu_ids": gpu_ids,
    "verbose": retired("config.yaml in the run folder has every setting"),
    "input_nc": renamed("--channels-a"),
    "output_nc": renamed("--channels-b"),
    "ngf": renamed("--generator.width"),
    "ndf": renamed("--discriminator.width"),
    "netG": _generator,
    **dict.fromkeys(("netD", "n_layers_D"), _discriminator),
    "norm": _norm,
    "no_dropout": switch("--generator.no-dropout"),
    "dataset_mode": renamed("--layout"),
    "phase": retired("training reads the train folders, and `cyclegan evaluate` the test folders"),
    "serial_batches": switch("--no-shuffle"),
    "num_threads": renamed("--workers"),
    "max_dataset_size": renamed("--max-samples", count_or_all),
    "n_epochs": renamed("--schedule.constant-epochs"),
    "n_epochs_decay": renamed("--schedule.decay-epochs"),
    "lr_policy": renamed("--schedule.policy", lambda policy: "linear" if policy == "lambda" else policy),
    "lr_decay_iters": renamed("--schedule.step-epochs"),
    "epoch_count": renamed("--schedule.first-epoch"),
    "gan_mode": renamed("--loss.gan"),
    "no_lsgan": switch("--loss.gan", "vanilla"),
    "pool_size": _cyclegan_only("--pool-size"),
    "lambda_A": _cyclegan_only("--loss.cycle-a"),
    "lambda_B": _cyclegan_only("--loss.cycle-b"),
    "lambda_identity": _cyclegan_only("--loss.identity"),
    "lambda_L1": renamed("--loss.l1"),
    "continue_train": _continue_train,
    **dict.fromkeys(("epoch", "load_iter"), _only_with_continue),
    # The original counts these in images, which at its batch size of 1 are steps.
    "save_latest_freq": renamed("--save-every"),
    "print_freq": renamed("--log-every"),
    **dict.fromkeys(("save_epoch_freq", "save_by_iter"), retired("--keep-every N keeps checkpoints permanently")),
    **dict.fromkeys(("display_freq", "update_html_freq", "no_html", "display_winsize", "display_id"), SAMPLES),
    **dict.fromkeys(("display_ncols", "display_server", "display_port", "display_env"), SAMPLES),
    "use_wandb": switch("--wandb.mode", "auto", "--wandb.media"),
    "wandb_project_name": renamed("--wandb.project"),
}

_ASCEND_RULES: dict[str, Rule] = {
    "npu": _npu,
    **dict.fromkeys(("pu_ids", "distributed", "multiprocessing_distributed", "world_size", "rank", "gpu"), LAUNCHER),
    **dict.fromkeys(("isapex", "apex_type", "loss_scale"), retired("--precision fp16 scales the loss automatically")),
    "num_epoch": renamed("--schedule.last-epoch"),
    "num_epoch_start": renamed("--schedule.first-epoch", lambda epoch: int(epoch) + 1),
    "line_scale": _line_scale,
    "prof": renamed("--profile"),
    "prof_file": retired("--profile writes to the folder `profile` of the run"),
    "log_path": retired("metrics.jsonl in the run folder is the log"),
    **dict.fromkeys(
        ("model_ga_path", "model_gb_path"), retired("`cyclegan convert`, then `predict`, runs a generator")
    ),
    "loadweight": retired("the same command resumes a run, and --init starts from weights"),
    "cache_dataset": retired("resized images are cached automatically"),
}


def _default_data(given: Given) -> list[str]:
    """The Ascend port's default data. Upstream has no default."""
    return ["--data", "datasets/maps"] if Path("datasets/maps").is_dir() else []


def _recipe(given: Given) -> list[str]:
    """--model pix2pix has defaults of its own. A flag that only the Ascend port has selects its network."""
    if value_of("model", given, default="cycle_gan") == "pix2pix":
        return [] if "preset" in given else ["--preset", "pix2pix"]
    if given.keys().isdisjoint(_ASCEND_RULES):
        return []
    is_linear = value_of("lr_policy", given, default="linear") == "linear"
    warms_up = is_linear and "," in value_of("pu_ids", given, default="0")
    schedule = ["--schedule.policy", "warmup", "--schedule.scale", "2"] if warms_up and "preset" not in given else []
    return [] if given.get("preset") == ("best",) else ["--generator.padding", "zeros", *schedule]


def _ignored_on_resume(given: Given, stored: Config) -> dict[str, str]:
    reasons = {}
    if "continue_train" in given:
        reasons = dict.fromkeys(("epoch", "load_iter", "epoch_count", "num_epoch_start"), OWN_CHECKPOINT)
        reasons["continue_train"] = ""
    if stored.schedule.last_epoch is None:
        reasons["num_epoch"] = "this run began without it; --epochs lengthens it"
    return reasons


TRAIN_FLAGS = FlagTable(
    _UPSTREAM_RULES | _ASCEND_RULES,
    aliases=_ALIASES | _TRAIN_ALIASES,
    shared=_SHARED,
    default_data=_default_data,
    recipe=_recipe,
    ignored_on_resume=_ignored_on_resume,
)


def _model_folder(name: str, given: Given) -> list[str]:
    """An original's file that --epoch picks, or else the folder, which may be a run of ours."""
    folder, tag = _experiment(given), _tag(given)
    if tag == "latest":
        return ["--model", str(folder)]
    file = find_generator(folder, tag)
    if file is None and (folder / "config.yaml").exists():
        retired("--model takes a checkpoint folder of a run")("epoch" if "epoch" in given else "load_iter", given)
        return ["--model", str(folder)]
    return ["--model", str(file or folder / f"{tag}_net_G_A.pth")]


def _model_to_run(name: str, given: Given) -> list[str]:
    """Our --model names a model, whereas the original's names the kind of test."""
    value = value_of(name, given)
    if value in ("test", "cycle_gan", "pix2pix") and ("name" in given or not Path(value).exists()):
        return _model_folder(name, given)
    if "epoch" in given or "load_iter" in given:
        retired("--model takes a checkpoint")("epoch" if "epoch" in given else "load_iter", given)
    return ["--model", value]


def _model_once(name: str, given: Given) -> list[str]:
    """All of these flags lead to one model, so only the first of them is read."""
    if "model" in given:
        return _model_to_run(name, given) if name == "model" else []
    return _model_folder(name, given) if name == next(flag for flag in given if flag in _MODEL_FLAGS) else []


def _direction(name: str, given: Given) -> Sequence[str]:
    """The original's `--model test` runs the file that --model_suffix names, by default net_G.pth, in any direction."""
    if given.get("model") == ("test",):
        file = find_generator(_experiment(given), _tag(given))
        if "model_suffix" in given or (file and file.name.endswith("_net_G.pth")):
            return []
    return ["--direction", *given[name]]


def _images(name: str, given: Given) -> list[str]:
    """Each of the phase's two folders goes through its own generator, unless the flags select only one."""
    root, phase = Path(value_of(name, given)).expanduser(), value_of("phase", given, default="test")
    mode = value_of("dataset_mode", given, default="unaligned")
    is_single = mode == "single" or "model_suffix" in given or given.get("model") == ("test",)
    is_data_set = any((root / f"{split}{side}").is_dir() for split in (phase, "train", "test") for side in "AB")
    is_data_set |= mode == "aligned" or given.get("model") == ("pix2pix",)
    results = [] if "results_dir" in given else ["--output", "results"]
    return ["--input", str(root), *results, *(["--phase", phase] if is_data_set and not is_single else [])]


def _data_option(name: str, given: Given) -> list[str]:
    """--phase and --dataset_mode. With --dataroot, `_images` reads them."""
    if "dataroot" in given:
        return []
    root = Path(value_of("input", given, default="."))
    is_data_set = name == "phase" and any((root / f"{value_of(name, given)}{end}").is_dir() for end in ("A", "B", ""))
    return ["--phase", *given[name]] if is_data_set else list(retired("--input names the images")(name, given))


_MODEL_FLAGS = ("model", "name", "checkpoints_dir", "suffix", "epoch", "load_iter")
_STORED = retired("the model file records its architecture")
_OWN_SIZE = retired("images keep their own size; see --size")

_PREDICT_RULES: dict[str, Rule] = {
    "dataroot": _images,
    **dict.fromkeys(("phase", "dataset_mode"), _data_option),
    "results_dir": renamed("--output"),
    **dict.fromkeys(_MODEL_FLAGS, _model_once),
    "direction": _direction,
    "model_suffix": renamed("--direction", {"_A": "AtoB", "": "AtoB", "_B": "BtoA"}.__getitem__),
    "num_test": renamed("--limit", count_or_all),
    "ntest": retired("--num_test limits the images"),
    "gpu_ids": gpu_ids,
    "eval": retired("prediction always runs in eval mode"),
    **dict.fromkeys(("netG", "ngf", "norm", "no_dropout", "input_nc", "output_nc"), _STORED),
    **dict.fromkeys(("netD", "ndf", "n_layers_D", "init_type", "init_gain"), _STORED),
    **dict.fromkeys(("preprocess", "load_size", "crop_size"), _OWN_SIZE),
    **dict.fromkeys(("serial_batches", "no_flip"), retired("images are always taken in order, and as they are")),
    **dict.fromkeys(("num_threads", "verbose", "display_winsize", "display_id"), retired("predict does not need it")),
    **dict.fromkeys(("use_wandb", "wandb_project_name"), retired("predict logs nothing to W&B")),
}

PREDICT_FLAGS = FlagTable(_PREDICT_RULES, aliases=_ALIASES | {"how_many": "num_test"}, shared=["direction"])
