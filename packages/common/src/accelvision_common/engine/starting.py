"""The weights that a task starts from: published ones, those of --init, or a checkpoint's."""

from accelvision_common.config import TrainConfig
from accelvision_common.engine.weights import initialize
from accelvision_common.errors import require
from accelvision_common.storage.checkpoint import Checkpoint
from accelvision_common.task import Task

_REMEDY = "Put it back as it was; or train on from the weights with --init and another --output; or pass --restart."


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
