"""The input normalisation of an encoder."""

from accelvision_common.nn import pretraining_statistics
from refinenet.config import MOBILENET, TINY, EncoderConfig

TIMM_NAMES = {MOBILENET: "mobilenetv2_100", TINY: "test_resnet"}


def input_statistics(config: EncoderConfig, bands: int = 3) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and standard deviation that normalise images in [0, 1]. Bands beyond RGB use the average."""
    mean, std = pretraining_statistics(TIMM_NAMES.get(config.name, config.name))
    mean, std = config.mean or mean, config.std or std
    return (*mean, *[sum(mean) / 3] * bands)[:bands], (*std, *[sum(std) / 3] * bands)[:bands]
