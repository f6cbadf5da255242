"""Recovers a quad for each region whose votes give none, or give one that does not fit the region."""

import numpy as np

from east.geometry.quads import Bools, Floats, extents, is_convex, length, signed_area
from east.methods.ends.decoding.regions import Regions
from east.methods.ends.targets import CELL

_MIN_CELLS = 2  # a smaller region gets no quad from its shape alone
_MIN_ASPECT = 1.5  # below this ratio of length to height, a region's direction is mostly noise
_SIZE_ERROR = 1.3  # the factor by which a quad's length or height may differ from what the region implies
_OFF_CENTRE = 0.25  # how far from the region's centre the quad's may lie, in lengths


def recover(regions: Regions, voted: Floats, weights: Floats, shrink: float) -> tuple[Floats, Bools]:
    """A quad for each region, and whether it has one.

    The first candidate that fits is used: both voted ends; one end and its mirror image in the region's centre; the
    region's own shape, grown by the margin `shrink` that the labels took off.
    """
    centre = regions.means(*regions.centres.T).T
    outline = _outline(regions, centre, shrink)
    head, tail = voted[:, :2], voted[:, 2:]
    has_head, has_tail = (weights > 0).T
    candidates = [
        (voted, has_head & has_tail),
        (np.concatenate([head, 2 * centre[:, None] - head], axis=1), has_head),
        (np.concatenate([2 * centre[:, None] - tail, tail], axis=1), has_tail),
    ]
    quads, found = outline.copy(), regions.sizes >= _MIN_CELLS
    for candidate, present in reversed(candidates):
        tried = np.flatnonzero(present)
        good = tried[_fits(candidate[tried], outline[tried])]
        quads[good], found[good] = candidate[good], True
    return quads, found


def _outline(regions: Regions, centre: Floats, shrink: float) -> Floats:
    """The rectangle with each region's second moments, plus the margin."""
    x, y = (regions.centres - centre.take(regions.owner, axis=0)).T
    xx, yy, xy = regions.means(x * x, y * y, x * y)

    def sides(angle: Floats) -> tuple[Floats, Floats]:
        variance = (xx + yy) / 2 + (xx - yy) / 2 * np.cos(2 * angle) + xy * np.sin(2 * angle)
        # A bar of length L has variance L**2 / 12, and the cell centres lack the variance within one cell.
        return np.sqrt(12 * variance + CELL**2), np.sqrt(12 * (xx + yy - variance) + CELL**2)

    angle = np.arctan2(2 * xy, xx - yy) / 2
    angle = np.where(np.divide(*sides(angle)) < _MIN_ASPECT, 0, angle)
    long, short = sides(angle)
    margin = shrink * np.minimum(long, short) / (1 - 2 * shrink)
    along = np.stack([np.cos(angle), np.sin(angle)], axis=1) * (long / 2 + margin)[:, None]
    across = np.stack([-np.sin(angle), np.cos(angle)], axis=1) * (short / 2 + margin)[:, None]
    corners = np.stack([-along - across, across - along, along + across, along - across], axis=1)
    return np.asarray(centre[:, None] + corners)


def _fits(quads: Floats, outline: Floats) -> Bools:
    own, implied = np.stack(extents(quads)), np.stack(extents(outline))
    slack = 2 * CELL  # a region is known only to a cell on either side
    alike = (own < _SIZE_ERROR * implied + slack) & (implied < _SIZE_ERROR * own + slack)
    centred = length((quads - outline).mean(axis=1)) < _OFF_CENTRE * implied[0] + CELL
    return np.asarray(alike.all(axis=0) & centred & is_convex(quads) & (signed_area(quads) < 0))
