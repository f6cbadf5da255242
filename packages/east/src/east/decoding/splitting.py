"""Dividing regions in which neighbouring lines have fused. Their cores touch, but their ends vote apart."""

from dataclasses import replace

import numpy as np

from east.decoding.regions import Regions
from east.geometry import Floats, Indices, cross, length

_LEAST_CELLS = 12  # of a region that may hold two lines
_LEAST_HEIGHT = 6.0  # pixels between the corners of a believable end
_MOST_ENDS = 48  # tried in one region, which bounds the time that noise can take
# In text heights:
_SAME_END = 0.5  # how near two votes are that mean the same end
_SCATTER = 0.3  # the standard deviation above which an end's votes may mean several
_DRIFT = 0.5  # how far a tail may lie to the side of its head's line


def split_fused(regions: Regions) -> Regions:
    """Each region with several matching pairs of head and tail becomes one region for each pair."""
    middles = regions.corners.mean(axis=1)
    heights = length(regions.corners[:, 1] - regions.corners[:, 0])
    suspect = regions.sizes >= _LEAST_CELLS
    for weights in regions.votes.T:
        strays = length(middles - regions.mean(middles, weights)[regions.owner])
        height = regions.mean(heights, weights)
        suspect &= (np.sqrt(regions.mean(strays**2, weights)) > _SCATTER * height) & (height >= _LEAST_HEIGHT)

    owner, count = regions.owner.copy(), regions.count
    by_region, starts = np.argsort(owner, kind="stable"), np.cumsum([0, *regions.sizes])
    for region in np.flatnonzero(suspect):
        cells = by_region[starts[region] : starts[region + 1]]
        heads, tails = (_distinct_ends(regions.corners[cells], weights) for weights in regions.votes[cells].T)
        lines = _pair(heads, tails)
        if len(lines) > 1:
            parts = np.unique(_nearest(regions.centres[cells], lines), return_inverse=True)[1]
            owner[cells] = np.where(parts == 0, region, count + parts - 1)
            count += int(parts.max())
    return replace(regions, owner=owner, count=count)


def _distinct_ends(corners: Floats, weights: Floats) -> Floats:
    """(k, 2, 2): the votes, gathered round the strongest that is left."""
    ends = []
    corners, weights = corners[weights > 0], weights[weights > 0]
    for _ in range(_MOST_ENDS):
        if not len(weights):
            break
        leader = corners[weights.argmax()]
        reach = _SAME_END * max(float(length(leader[1] - leader[0])), _LEAST_HEIGHT)
        agree = length((corners - leader).mean(axis=1)) <= reach
        ends.append(np.average(corners[agree], axis=0, weights=weights[agree]))
        corners, weights = corners[~agree], weights[~agree]
    return np.reshape(ends, (-1, 2, 2))


def _pair(heads: Floats, tails: Floats) -> Floats:
    """(k, 2, 2): centre lines, each from a head to the nearest free tail that lies ahead of it and faces it."""
    across, back = (heads[:, 1] - heads[:, 0])[:, None], (tails[:, 0] - tails[:, 1])[None]
    starts, stops = heads.mean(axis=1), tails.mean(axis=1)
    run, mean_edge = stops[None] - starts[:, None], (across + back) / 2
    height = np.maximum(length(mean_edge), _LEAST_HEIGHT)
    ahead, aside = cross(run, mean_edge) / height**2, np.abs((run * mean_edge).sum(axis=2)) / height**2
    # The direction of an end is known to a few degrees, so a long line may drift further.
    fits = (ahead > 0.5) & (aside < _DRIFT + 0.05 * ahead) & (length(across - back) < 0.6 * height)
    cost = np.where(fits, ahead + 4 * aside, np.inf)
    lines = []
    while np.isfinite(cost).any():
        head, tail = np.unravel_index(cost.argmin(), cost.shape)
        lines.append((starts[head], stops[tail]))
        cost[head], cost[:, tail] = np.inf, np.inf
    return np.reshape(lines, (-1, 2, 2))


def _nearest(points: Floats, lines: Floats) -> Indices:
    """The line segment that each point is nearest to."""
    offsets, runs = points[:, None] - lines[:, 0], lines[:, 1] - lines[:, 0]
    along = ((offsets * runs).sum(axis=2) / (runs**2).sum(axis=1)).clip(0, 1)
    return np.asarray(length(offsets - along[..., None] * runs).argmin(axis=1))
