"""Runs the steps of decoding in order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from east.config import DecodeConfig
from east.geometry.quads import Floats, Indices
from east.methods.ends.decoding.recovery import recover
from east.methods.ends.decoding.regions import Regions
from east.methods.ends.decoding.splitting import split_fused

_MAX_CELLS = 2**20  # decoded at once, over all decodings, which bounds the memory


def decode(
    output: NDArray[np.float32], configs: Sequence[DecodeConfig], shrink: float
) -> tuple[Floats, Floats, Indices]:
    """Quads (n, 4, 2) from a raw output (7, h, w), each with its confidence and the index of its config.

    A confidence is the mean text score of a quad's cells.
    """
    step = max(_MAX_CELLS // output[0].size, 1)
    parts = []
    for first in range(0, len(configs), step):
        quads, confidences, decoding = _decode_together(output, configs[first : first + step], shrink)
        parts.append((quads, confidences, first + decoding))
    quads, confidences, decoding = map(np.concatenate, zip(*parts, strict=True))
    return quads, confidences, decoding


def _decode_together(
    output: NDArray[np.float32], configs: Sequence[DecodeConfig], shrink: float
) -> tuple[Floats, Floats, Indices]:
    splits, recovers, min_confidences = np.array([(c.split, c.recover, c.min_confidence) for c in configs], float).T
    regions = Regions.find(output, *configs)
    if splits.any():
        regions = split_fused(regions, enabled=splits[regions.decoding] > 0)
    quads, weights = regions.voted_quads()
    found = np.asarray((weights > 0).all(axis=1))
    if recovers.any():
        wanted = recovers[regions.decoding] > 0
        recovered, has_quad = recover(regions, quads, weights, shrink)
        quads[wanted], found[wanted] = recovered[wanted], has_quad[wanted]
    confidences = regions.total_scores / regions.sizes
    kept = found & (confidences >= min_confidences[regions.decoding])
    return quads[kept], confidences[kept], regions.decoding[kept]
