"""The entry point of the preset `best`, which calls the recipe of a method."""

from pathlib import Path

from accelvision_common.config import Budget, Choices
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
    """Keep the network of the --init model and its image size, since its weights only work with those."""
    parent = read_any(init, origin="upstream" if choices.config.decoder.pool_at_stride_4 else "ascend").spec
    decoder_settings = ("arch", "width", "patch_stride" if parent.method == "detail" else "pool_at_stride_4")
    choices.inherit({"size": parent.size, "encoder.name": parent.encoder})
    choices.inherit({f"decoder.{name}": getattr(parent.decoder, name) for name in decoder_settings})
    if len(parent.mean) == 3 and (parent.mean, parent.std) != input_statistics(choices.config.encoder, 3):
        choices.inherit({"encoder.mean": parent.mean, "encoder.std": parent.std})
