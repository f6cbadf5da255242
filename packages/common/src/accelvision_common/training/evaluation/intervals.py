"""95% intervals of scores, by a bootstrap over the groups of a split."""

import math
from collections.abc import Iterator, Mapping
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from accelvision_common.data.samples import Resampling
from accelvision_common.training.task import Scorer

_RESAMPLES = 1000
_SUMMARIZED_RESAMPLES = 200  # if each resample needs a call of `summarize`
_WEIGHTS_AT_ONCE, _MAX_WEIGHTS = 2**22, 2**26
_BLOCKS = 10  # a stratum that is a single group is resampled in this many blocks of consecutive samples


def intervals(scorer: Scorer, gathered: Mapping[str, Tensor], resampling: Resampling | None) -> dict[str, float]:
    """`NAME_low` and `NAME_high` for the scorer's main scores, with the numbers of `samples` and `groups`.

    A scorer without `weighted_scores` gets intervals for all its scores, if all its measures are per sample.
    """
    if resampling is None:
        return {}
    size = len(resampling.groups)
    if weighted_scores := getattr(scorer, "weighted_scores", None):
        count = min(_RESAMPLES, max(_MAX_WEIGHTS // size, _SUMMARIZED_RESAMPLES))
        parts = [weighted_scores(gathered, weights) for weights in _weights(resampling, count)]
        draws = {name: torch.cat([part[name] for part in parts]).numpy() for name in parts[0]}
    elif all(value.ndim and len(value) == size for value in gathered.values()):
        rows = (
            torch.repeat_interleave(one.long()) for part in _weights(resampling, _SUMMARIZED_RESAMPLES) for one in part
        )
        scores = [scorer.summarize({name: value[row] for name, value in gathered.items()}) for row in rows]
        draws = {name: np.array([one.get(name, math.nan) for one in scores]) for name in scores[0]}
    else:
        draws = {}

    groups = int(resampling.groups.max()) + 1
    result: dict[str, float] = {}
    for name, values in draws.items():
        finite, tail = values[np.isfinite(values)], _tail(groups if groups > 1 else min(size, _BLOCKS))
        bounds = np.quantile(finite, [tail, 1 - tail]) if 2 * len(finite) > len(values) else (math.nan, math.nan)
        result[f"{name}_low"], result[f"{name}_high"] = map(float, bounds)
    return result | {"samples": size, "groups": groups}


def _weights(resampling: Resampling, count: int) -> Iterator[Tensor]:
    """How often each sample is drawn (resamples, samples), a few resamples at a time. Each stratum keeps its size."""
    units = resampling.groups.copy()
    first = np.unique(units, return_index=True)[1]
    strata = resampling.strata[first][units]  # a group that spans strata is drawn with the first
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    for rows in members:
        units[rows] = np.unique(units[rows], return_inverse=True)[1]
        if not units[rows].any():
            units[rows] = np.unique(resampling.times[rows], return_inverse=True)[1]
            units[rows] = units[rows] * min(_BLOCKS, units[rows].max() + 1) // (units[rows].max() + 1)
    random, step = np.random.default_rng(0), max(_WEIGHTS_AT_ONCE // len(units), 1)
    for start in range(0, count, step):
        weights = np.empty((min(step, count - start), len(units)))
        for rows in members:
            choices = units[rows].max() + 1
            weights[:, rows] = random.multinomial(choices, np.full(choices, 1 / choices), len(weights))[:, units[rows]]
        yield torch.from_numpy(weights)


def _tail(groups: int) -> float:
    """The fraction cut from each end. Plain percentiles are too narrow for few groups (Hesterberg, 2015)."""
    if groups < 2:
        return 0.0
    student = 1.96 + 2.37 / (groups - 1) + 2.8 / (groups - 1) ** 2  # Student's 97.5% quantile, as a series
    return NormalDist().cdf(-student * math.sqrt(groups / (groups - 1)))
