"""The original's flags, and the Ascend port's, as ours."""

import re
from pathlib import Path

from accelvision_common.cli.original_flags import (
    LAUNCHER,
    SAMPLES,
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
    """A run of ours resumes by itself. An original's has only weights to start from."""
    weights = _experiment(given) / f"{_tag(given)}_net_G_A.pth"
    is_ours = (_experiment(given) / "config.yaml").exists() and not weights.exists()
    return [*_run_folder(name, given), *([] if is_ours else ["--init", str(weights)])]


def _only_with_continue(name: str, given: Given) -> list[str]:
    return [] if "continue_train" in given else list(retired("it picks the file for --continue_train")(name, given))


def _model(name: str, given: Given) -> list[str]:
    require(value_of(name, given) == "cycle_gan", "Only --model cycle_gan is trained here, not pix2pix or others.")
    return []


def _npu(name: str, given: Given) -> list[str]:
    return ["--device", "npu"] if value_of(name, given) == "1" else []


def _line_scale(name: str, given: Given) -> list[str]:
    """The port warms up, and scales its rate, only on several devices."""
    if "," not in value_of("pu_ids", given, default="0,1"):
        return list(retired("on one device the port ignores it too")(name, given))
    return ["--schedule.policy", "warmup", "--schedule.scale", value_of(name, given)]


# The original's lr, beta1, pool_size, init_type, init_gain, preprocess, load_size, crop_size, no_flip,
# direction and batch_size are flags of ours already.
TRAIN_FLAGS: dict[str, Rule] = {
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
    "lr_policy": renamed("--schedule.policy"),
    "lr_decay_iters": renamed("--schedule.step-epochs"),
    "epoch_count": renamed("--schedule.first-epoch"),
    "gan_mode": renamed("--loss.gan"),
    "lambda_A": renamed("--loss.cycle-a"),
    "lambda_B": renamed("--loss.cycle-b"),
    "lambda_identity": renamed("--loss.identity"),
    "continue_train": _continue_train,
    **dict.fromkeys(("epoch", "load_iter"), _only_with_continue),
    # The original counts these in pictures, which at its batch size of 1 are steps.
    "save_latest_freq": renamed("--save-every"),
    "print_freq": renamed("--log-every"),
    **dict.fromkeys(("save_epoch_freq", "save_by_iter"), retired("--keep-every N keeps checkpoints for good")),
    **dict.fromkeys(("display_freq", "update_html_freq", "no_html", "display_winsize", "display_id"), SAMPLES),
    **dict.fromkeys(("display_ncols", "display_server", "display_port", "display_env"), SAMPLES),
    "use_wandb": switch("--wandb.mode", "auto"),
    "wandb_project_name": renamed("--wandb.project"),
    # The Ascend port's own.
    "npu": _npu,
    **dict.fromkeys(("pu_ids", "distributed", "multiprocessing_distributed", "world_size", "rank", "gpu"), LAUNCHER),
    **dict.fromkeys(("isapex", "apex_type", "loss_scale"), retired("--precision fp16 scales the loss by itself")),
    "num_epoch": retired("--n_epochs and --n_epochs_decay set the length, and --epochs stretches it"),
    "num_epoch_start": renamed("--schedule.first-epoch", lambda epoch: int(epoch) + 1),
    "line_scale": _line_scale,
    "prof": renamed("--profile"),
    "prof_file": retired("--profile writes to the folder `profile` of the run"),
    "log_path": retired("metrics.jsonl in the run folder is the log"),
    **dict.fromkeys(
        ("model_ga_path", "model_gb_path"), retired("`cyclegan convert`, then `predict`, runs a generator")
    ),
    "loadweight": retired("the same command resumes a run, and --init starts from weights"),
    "cache_dataset": retired("resized pictures are cached by themselves"),
}


def _model_folder(name: str, given: Given) -> list[str]:
    return ["--model", str(_experiment(given))]


def _model_to_run(name: str, given: Given) -> list[str]:
    """Ours names a model, where the original's names the kind of test."""
    value = value_of(name, given)
    return [] if value in ("test", "cycle_gan") and "name" in given else ["--model", value]


_STORED = retired("the model file records its architecture")
_OWN_SIZE = retired("pictures keep their own size; see --size")

PREDICT_FLAGS: dict[str, Rule] = {
    "dataroot": renamed("--input"),
    "results_dir": renamed("--output"),
    **dict.fromkeys(("name", "checkpoints_dir", "suffix"), _model_folder),
    "model": _model_to_run,
    "model_suffix": renamed("--direction", {"_A": "AtoB", "": "AtoB", "_B": "BtoA"}.__getitem__),
    "num_test": renamed("--limit", count_or_all),
    "gpu_ids": gpu_ids,
    "eval": retired("prediction always runs in eval mode"),
    **dict.fromkeys(("epoch", "load_iter"), retired("--model takes a checkpoint folder")),
    **dict.fromkeys(("phase", "dataset_mode"), retired("--input names the pictures")),
    **dict.fromkeys(("netG", "ngf", "norm", "no_dropout", "input_nc", "output_nc"), _STORED),
    **dict.fromkeys(("preprocess", "load_size", "crop_size"), _OWN_SIZE),
}
