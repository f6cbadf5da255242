"""Trains the kernel head."""

from torch import Tensor

from accelvision_common.api import Batch
from accelvision_common.training import Losses
from east.methods.kernel.losses import cell_weights, kernel_loss
from east.task import DetectionTask


class KernelTask(DetectionTask):
    def losses(self, output: Tensor, batch: Batch) -> Losses:
        return kernel_loss(output, batch["target"], batch["weight"], self.config.loss)

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        return {name: cells.sum() for name, cells in cell_weights(batch["target"], batch["weight"]).items()}
