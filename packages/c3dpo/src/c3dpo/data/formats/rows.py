"""The rows of a table of coordinates as samples, a block at a time, so that a long video never exists as strings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from c3dpo.data.formats.columns import Layout, RowIds
from c3dpo.data.keypoints import Keypoints, Reading, image_path, repeated, texts

BLOCK_VALUES = 2**14


@dataclass(frozen=True)
class Block:
    values: NDArray[np.float64]
    """(R, C): the layout's columns, with NaN for what is blank or unreadable."""
    ids: Sequence[RowIds]
    positions: Sequence[int]
    """The line or row of each."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why a sample cannot be read, by its index among the block's R * I."""


def to_samples(blocks: Iterable[Block], layout: Layout, origin: str, reading: Reading) -> Keypoints | None:
    """One sample for each row and individual, in that order. None without rows."""
    parts = [_samples(block, layout, origin, reading) for block in blocks]
    if not parts:
        return None
    keypoints = parts[0].followed_by(parts[1:])
    if keypoints.broken.all():
        raise reading.findings.unusable("None of the samples can be read.")
    if halves := int((np.isnan(keypoints.points).sum(-1) == 1)[~keypoints.broken].sum()):
        reading.findings.warnings.append(f"{keypoints.source}: {halves:,} points have only x or y, and are hidden")
    return replace(keypoints, names=layout.parts)


def _samples(block: Block, layout: Layout, origin: str, reading: Reading) -> Keypoints:
    triples, individuals = layout.triples(block.values), layout.individuals
    absent, scores = np.isnan(triples[..., :2]), triples[..., 2]
    # Filters treat x and y apart, so a detector's tracks may lack one of them. In labels that is a mistake.
    halves = (absent[..., 0] != absent[..., 1]) & (not layout.has_scores)
    faults = {
        int(row): f"{layout.parts[halves[row].argmax()]} has only one of x and y" for row in halves.any(1).nonzero()[0]
    } | dict(block.faults)
    broken = np.isin(np.arange(len(triples)), list(faults))
    confident = reading.confident(scores) | np.isnan(scores)  # the points that a person placed have no score
    with np.errstate(over="ignore"):  # what overflows is infinite, and is reported as such
        points = triples[..., :2].astype(np.float32)
    samples = [(row, individual) for row in block.ids for individual in individuals]
    keypoints = Keypoints.of(
        points,
        ~absent.any(-1) & confident & ~broken[:, None],
        repeated(origin, len(samples)),
        positions=np.repeat(block.positions, len(individuals)),
        ids=texts(f"{row.name}:{individual}" if individual else row.name for row, individual in samples),
        frames=np.array([row.frame for row, _ in samples]),
        tracks=texts(track for row in block.ids for track in row.tracks or individuals),
        images=texts(row.image for row, _ in samples),
        paths=texts(row.image and image_path(row.image) for row, _ in samples),
        times=np.array([row.time for row, _ in samples]),
        clips=texts(row.clip for row, _ in samples),
        broken=broken,
    )
    reading.findings.errors += [f"{keypoints.places[row]}: {faults[row]}" for row in sorted(faults)]
    return keypoints
