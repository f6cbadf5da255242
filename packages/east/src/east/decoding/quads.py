"""The whole decoding."""

import numpy as np
from numpy.typing import NDArray

from east.config import DecodeConfig
from east.decoding.recovery import recover
from east.decoding.regions import Regions
from east.decoding.splitting import split_fused
from east.geometry import Floats


def decode(output: NDArray[np.float32], config: DecodeConfig, shrink: float) -> tuple[Floats, Floats]:
    """Quads (n, 4, 2) and their confidences, the mean text score of their cells, from a raw output (7, h, w)."""
    regions = Regions.find(output, config)
    if config.split:
        regions = split_fused(regions)
    quads, weights = regions.voted_quads()
    found = np.asarray((weights > 0).all(axis=1))
    if config.recover:
        quads, found = recover(regions, quads, weights, shrink)
    confidences = regions.total(regions.scores) / regions.sizes
    kept = found & (confidences >= config.min_confidence)
    return quads[kept], confidences[kept]
