"""What a run starts from: derived settings, and published weights, those of --init, or a checkpoint's."""

import torch

from accelvision_common.config import TrainConfig
from accelvision_common.console import say, table
from accelvision_common.data.samples import Data
from accelvision_common.devices.batch_norm import synchronize_batch_norm
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.weights import initialize
from accelvision_common.errors import require
from accelvision_common.fast.layers import to_device
from accelvision_common.recipes import ACCELERATOR_MINUTES, HOST_MINUTES, Budget, Choices, Config, Recipe
from accelvision_common.settings import overlay
from accelvision_common.storage.checkpoint import Checkpoint
from accelvision_common.storage.config_file import continued_config
from accelvision_common.storage.run import RunFolder
from accelvision_common.task import Task

_REMEDY = "Put it back as it was; or train on from the weights with --init and another --output; or pass --restart."


def inherit_settings(
    config: Config, preset: Config, run: RunFolder, runtime: Runtime, has_recipe: bool
) -> tuple[Config, Choices[Config]]:
    """The settings, with what an earlier invocation of this run stored or derived; and what is left to choose."""
    if implied := runtime.on_main(lambda: run.implied_settings(config)):
        config = overlay(config, implied, run.config)
    choices = Choices(config, preset)
    if (has_recipe or config.minutes) and (stored := runtime.on_main(lambda: continued_config(config))):
        config = choices.continuing(stored.config)
    return config, choices


def derive_settings(choices: Choices[Config], recipe: Recipe, data: Data, runtime: Runtime) -> Config:
    """The settings of `best`. The main process's budget holds for all, whose machines may differ."""
    if not choices.config.skip_bad and data.findings.errors:
        data.findings.raise_on_errors(False, choices.config.task)
    on_host = runtime.capabilities.is_host
    where, default = ("a CPU", HOST_MINUTES) if on_host else ("an accelerator", ACCELERATOR_MINUTES)
    minutes = choices.choose("minutes", default, f"the default on {where}") or default
    threads = runtime.on_main(torch.get_num_threads)
    recipe(choices, data, Budget(minutes, on_host, runtime.world_size, threads))
    choices.config.validate()
    if choices.reasons:
        say(f"Chosen for this data and time. A flag overrides each:\n{table(choices.reasons)}")
    return choices.config


def initialize_task(
    config: TrainConfig, runtime: Runtime, data: Data, task: Task, checkpoint: Checkpoint | None
) -> Task:
    """The task on its device, with its starting weights unless the checkpoint is to give them."""
    if checkpoint is None:
        start_afresh(task, config)
    else:
        require_resumable(task, data.findings.fingerprint, checkpoint)
    if config.sync_bn:
        synchronize_batch_norm(task, runtime)
    return to_device(task, runtime.device, config.fast)


def start_afresh(task: Task, config: TrainConfig) -> None:
    """Published weights are fetched only here, and only for the parts that --init does not bring whole."""
    initial = task.initial_weights(config.init, config.task) if config.init else {}
    for name, build in task.pretrained_parts().items():
        part = task.get_submodule(name)
        needed = part.state_dict(prefix=f"{name}.")
        if not all(key in initial and initial[key].shape == value.shape for key, value in needed.items()):
            part.load_state_dict(build().state_dict())
    if config.init:
        initialize(task, initial, config.init)


def require_resumable(task: Task, fingerprint: str, checkpoint: Checkpoint) -> None:
    """The settings are known to be the same. What they name, the data or a list of classes, may have changed."""
    require(
        checkpoint.state["tally"]["data_fingerprint"] == fingerprint,
        f"The data is not what this run was trained on, so it cannot be resumed. {_REMEDY}",
    )
    for name, value in task.weights().items():
        stored = checkpoint.model.weights.get(name)
        before = "absent" if stored is None else tuple(stored.shape)
        require(
            before == tuple(value.shape),
            f"This run cannot be resumed: a file that shapes its network, such as a list of classes, has changed. "
            f"{name} was {before}, and is now {tuple(value.shape)}. {_REMEDY}",
        )
