"""The classes with which a resumed run began."""

import torch.distributed as dist

from accelvision_common.console import is_main_process
from accelvision_common.storage import RunLayout
from refinenet.config import Config
from refinenet.model import StoredModel
from refinenet.segmentation.labels import Labels


def resumed_labels(config: Config) -> Labels | None:
    """The labels in the checkpoint that `config` continues from, or None for a new run. Every process must call it."""
    labels: list[Labels | None] = [None]
    if is_main_process():  # other machines do not have the run folder
        own = [] if config.restart else RunLayout(config.run_folder).checkpoint_paths()
        if checkpoint := own[-1] if own else config.resume_from:
            labels[0] = StoredModel.read(checkpoint).spec.labels
    if dist.is_initialized():
        dist.broadcast_object_list(labels)
    return labels[0]
