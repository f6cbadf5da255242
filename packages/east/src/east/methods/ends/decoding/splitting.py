"""Splits regions in which neighbouring lines have merged. Their cores touch, but their ends' votes differ."""

from dataclasses import replace

import numpy as np

from east.geometry.quads import Bools, Floats, Indices, cross, length
from east.methods.ends.decoding.regions import Regions, Votes

_MIN_CELLS = 12  # a smaller region cannot hold two lines
_MIN_HEIGHT = 6.0  # pixels between the corners of a plausible end
_MAX_ENDS = 48  # tried in one region, which bounds the time that noise can take
# In text heights:
_SAME_END = 0.5  # the largest distance between two votes for the same end
_SCATTER = 0.3  # the standard deviation above which an end's votes may belong to several ends
_DRIFT = 0.5  # how far a tail may lie to the side of its head's line


def split_fused(regions: Regions, enabled: Bools) -> Regions:
    """Split each region that has several matching pairs of head and tail. `enabled` (count,) marks those to try."""
    ends = regions.heads, regions.tails
    suspect = enabled & (regions.sizes >= _MIN_CELLS)
    for votes in ends:
        middles, heights = _middles(votes.corners), _heights(votes.corners)
        deviations = length(middles - regions.mean_vote(votes, middles).take(regions.owner[votes.cells], axis=0))
        height = regions.mean_vote(votes, heights)
        suspect &= (np.sqrt(regions.mean_vote(votes, deviations**2)) > _SCATTER * height) & (height >= _MIN_HEIGHT)
    if not suspect.any():
        return regions

    owner, decoding = regions.owner.copy(), regions.decoding.tolist()
    members = [_members(owner[cells], suspect) for cells in (slice(None), regions.heads.cells, regions.tails.cells)]
    for region, cells, heads, tails in zip(np.flatnonzero(suspect), *members, strict=True):
        lines = _pair(_distinct_ends(regions.heads, heads), _distinct_ends(regions.tails, tails))
        if len(lines) > 1:
            parts = np.unique(_nearest(regions.centres[cells], lines), return_inverse=True)[1]
            owner[cells] = np.where(parts == 0, region, len(decoding) + parts - 1)
            decoding += [decoding[region]] * int(parts.max())
    return replace(regions, owner=owner, decoding=np.array(decoding))


def _members(owner: Indices, chosen: Bools) -> list[Indices]:
    """For each chosen region, the indices at which `owner` names it."""
    indices = np.flatnonzero(chosen[owner])
    indices = indices[np.argsort(owner[indices], kind="stable")]
    return np.split(indices, np.searchsorted(owner[indices], np.flatnonzero(chosen)[1:]))


def _middles(corners: Floats) -> Floats:
    return (corners[:, 0] + corners[:, 1]) / 2


def _heights(corners: Floats) -> Floats:
    return length(corners[:, 1] - corners[:, 0])


def _distinct_ends(votes: Votes, voters: Indices) -> Floats:
    """(k, 2, 2): the votes of `voters`, clustered greedily around the strongest remaining vote."""
    voters = voters[np.argsort(-votes.weights[voters], kind="stable")]
    corners, weights = votes.corners[voters], votes.weights[voters]
    (x, y), reach = _middles(corners).T, _SAME_END * np.maximum(_heights(corners), _MIN_HEIGHT)
    clusters: list[Bools] = []
    free = np.ones(len(voters), bool)
    while len(clusters) < _MAX_ENDS and free[leader := free.argmax()]:
        clusters.append(free & (np.hypot(x - x[leader], y - y[leader]) <= reach[leader]))
        free ^= clusters[-1]
    shares = np.array(clusters) * weights
    return np.asarray(shares @ corners.reshape(-1, 4) / shares.sum(axis=1, keepdims=True)).reshape(-1, 2, 2)


def _pair(heads: Floats, tails: Floats) -> Floats:
    """(k, 2, 2): centre lines, each from a head to the nearest free tail that lies ahead of it and faces it."""
    across, back = (heads[:, 1] - heads[:, 0])[:, None], (tails[:, 0] - tails[:, 1])[None]
    starts, stops = heads.mean(axis=1), tails.mean(axis=1)
    run, mean_edge = stops[None] - starts[:, None], (across + back) / 2
    height = np.maximum(length(mean_edge), _MIN_HEIGHT)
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
    (x, y), (dx, dy) = points.T[:, None] - lines[:, 0].T[..., None], (lines[:, 1] - lines[:, 0]).T[..., None]
    along = ((x * dx + y * dy) / (dx**2 + dy**2)).clip(0, 1)  # (lines, points)
    return np.asarray(np.hypot(x - along * dx, y - along * dy).argmin(axis=0))
