"""Reads a skeleton's bones from a file, or infers them from the data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.data.annotations import identifier
from accelvision_common.errors import UserError, require
from accelvision_common.io import load_yaml
from c3dpo.config import Bones
from c3dpo.keypoints.reading import Reading
from c3dpo.keypoints.records import Keypoints
from c3dpo.skeletons.known import SKELETONS

_MAX_SAMPLES = 10_000
_FULL_LENGTH = 0.998  # the quantile of a distance at which a bone is taken to lie across the view


def read_skeleton(skeleton: str, names: Sequence[str], count: int) -> Bones:
    """Reads --skeleton: a known name, or a YAML or JSON file of pairs, such as DeepLabCut's config.yaml."""
    if known := SKELETONS.get(skeleton):
        size = len(known.joints)
        require(count == size, f"The {skeleton} skeleton joins {size} points, and the data has {count}.")
        return known.bones
    pairs = load_yaml(Path(skeleton).expanduser())
    return bones_from_pairs(pairs.get("skeleton") if isinstance(pairs, Mapping) else pairs, names, count, skeleton)


def declared_bones(
    pairs: Any, names: Sequence[str], count: int, source: object, reading: Reading, first: int = 0
) -> Bones:
    """A keypoint file's own bones. If one is invalid, all are dropped, since other indices may have shifted too."""
    try:
        return bones_from_pairs(pairs, names, count, source, first)
    except UserError as error:
        reading.findings.warnings.append(f"{error} The file's skeleton is not used")
        return ()


def bones_from_pairs(pairs: Any, names: Sequence[str], count: int, source: object, first: int = 0) -> Bones:
    """Pairs of names, or of numbers that count from `first`."""
    require(
        isinstance(pairs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in pairs),
        f"{source}: the skeleton must be a list of pairs of points.",
    )
    ends = [str(identifier(end)) for pair in pairs for end in pair]
    if "0" in ends:  # some tools write COCO's from 0
        first = 0
    slots = {name: slot for slot, name in enumerate(names)} | {str(slot + first): slot for slot in range(count)}
    for end in ends:
        require(end in slots, f"{source}: the skeleton names {end}, which is not one of the {count} points.")
    joined = zip(ends[::2], ends[1::2], strict=True)
    return tuple(dict.fromkeys((slots[a], slots[b]) for a, b in joined if slots[a] != slots[b]))


def infer_bones(keypoints: Keypoints) -> Bones:
    """The minimum spanning tree over the largest distances between points. Each class gets its own tree."""
    from scipy.sparse.csgraph import minimum_spanning_tree  # slow to import

    sample = keypoints.select(np.linspace(0, len(keypoints) - 1, min(len(keypoints), _MAX_SAMPLES)).astype(int))
    points = sample.points / sample.radii.clip(min=1e-9)[:, None, None]
    reach = np.zeros((sample.point_count, sample.point_count))  # 0 where two points are never seen together
    for a, b in zip(*np.triu_indices(sample.point_count, 1), strict=True):
        if (both := sample.visible[:, a] & sample.visible[:, b]).any():
            reach[a, b] = np.quantile(np.linalg.norm(points[both, a] - points[both, b], axis=1), _FULL_LENGTH)
    return tuple((int(a), int(b)) for a, b in zip(*minimum_spanning_tree(reach).nonzero(), strict=True))
