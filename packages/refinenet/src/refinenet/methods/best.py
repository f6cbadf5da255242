"""The entry point of the preset `best`, which passes on to the recipe of a method."""

from pathlib import Path

from accelvision_common.config.recipes import Budget, Choices
from refinenet.config import Config, method_part
from refinenet.data.dataset import SegmentationData
from refinenet.original.checkpoints import read_any
from refinenet.training.encoders import input_statistics


def derive(choices: Choices[Config], data: SegmentationData, budget: Budget) -> None:
    """The method is `detail`, unless an --init model has the other."""
    if choices.config.init:
        _keep_network(choices, choices.config.init)
    method_part(choices.config.method if choices.config.init else "detail", "recipe")(choices, data, budget)


def _keep_network(choices: Choices[Config], init: Path) -> None:
    """The weights of --init are only useful in their own network, and at the size that they were trained at."""
    parent = read_any(init, origin="upstream" if choices.config.decoder.pool_at_stride_4 else "ascend").spec
    reason = "as in the --init model"
    choices.choose("size", parent.size, reason)
    choices.choose("encoder.name", parent.encoder, reason)
    for name in ("arch", "width", "patch_stride" if parent.decoder.arch == "detail" else "pool_at_stride_4"):
        choices.choose(f"decoder.{name}", getattr(parent.decoder, name), reason)
    if len(parent.mean) == 3 and (parent.mean, parent.std) != input_statistics(choices.config.encoder, 3):
        choices.choose("encoder.mean", parent.mean, reason)
        choices.choose("encoder.std", parent.std, reason)


def limit_validation(choices: Choices[Config], data: SegmentationData, most: int) -> int:
    """How many validation images to plan for. If the user asks for more, training does not get fewer."""
    most = max(most, 8)
    if len(data.val or ()) > most:
        choices.choose("max_val_samples", most, "more would take too much time from training")
    return min(len(data.val or ()), choices.config.max_val_samples or most, most)
