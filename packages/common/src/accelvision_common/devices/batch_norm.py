"""--sync-bn: BatchNorm statistics over all the devices of a job."""

from torch import nn

from accelvision_common.console import say
from accelvision_common.devices.runtime import Runtime


def synchronize_batch_norm(network: nn.Module, runtime: Runtime) -> None:
    """Replace the network's BatchNorm layers in place, keeping their names and tensors."""
    if runtime.world_size == 1:
        return
    if not runtime.capabilities.sync_batch_norm:
        say("--sync-bn works only on accelerators, so each CPU process uses its own BatchNorm statistics.")
        return
    # torch's converter would drop the activation that timm's BatchNormAct2d holds.
    from timm.layers.norm_act import convert_sync_batchnorm  # slow to import

    convert_sync_batchnorm(network)
