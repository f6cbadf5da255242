"""Finds the split of a run of format 1 or 2, which stored none, by the hold-out rules of its release.

Those rules had two versions. A task's `migrations` module may replace them with a `hold_out` function like the one
here, name the samples that went to neither split with `dropped_with`, and set `HASHED_BEFORE_HOLD_OUT` if version 1
took its fingerprint before it held samples out.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from accelvision_common.data.dataset import AnyDataset
from accelvision_common.data.sources import read_splits
from accelvision_common.data.splits.history import History
from accelvision_common.data.splits.holdout import held_out_count
from accelvision_common.data.splits.index import Mask, Rows, numbered, rows_by_group
from accelvision_common.data.splits.split_file import UNUSED, StoredSplit
from accelvision_common.io.text import load_yaml
from accelvision_common.storage.migrations import task_migration

_NEWER_SUFFIXES = (".avif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".pbm", ".pnm")  # which version 1 did not read


def migrate_split(dataset: AnyDataset, history: History) -> tuple[History, bool]:
    """The history with its split, and whether the stored fingerprint proves that split to be the run's own."""
    assert history.unsplit_config is not None
    task, version = dataset.settings.task, load_yaml(history.unsplit_config).get("data_version", 1)
    given = read_splits(dataset)
    unused: list[tuple[str, str]] = []

    def without(records: Any, dropped: Mask) -> Any:
        if dropped.any():
            index = dataset.index(dataset.select(records, np.flatnonzero(dropped)))
            unused.extend(StoredSplit.of({UNUSED: index}).samples[UNUSED])
        return dataset.select(records, np.flatnonzero(~dropped))

    for split in given.keys() - {"test"} if version == 1 else ():
        places = dataset.index(given[split]).locations
        given[split] = without(given[split], np.array([str(one).lower().endswith(_NEWER_SUFFIXES) for one in places]))
    splits = dict(given)
    if "val" not in given:
        held = task_migration(task, "hold_out", hold_out)(dataset, given["train"], version)
        dropped = task_migration(task, "dropped_with", lambda *_: np.zeros_like(held))(given["train"], held, version)
        splits |= dataset.divide(without(given["train"], dropped), held[~dropped])
    hashed = given if version == 1 and task_migration(task, "HASHED_BEFORE_HOLD_OUT", False) else splits
    for split in ("train", "val"):
        if split in hashed:
            dataset.fingerprint(hashed[split], split)
    dataset.build(splits)  # this adds to the fingerprint
    stored = StoredSplit.of({split: dataset.index(records) for split, records in splits.items()})
    is_exact = dataset.findings.fingerprint == history.fingerprint
    return replace(history, split=StoredSplit({**stored.samples, UNUSED: unused})), is_exact


def hold_out(dataset: Any, records: Sequence[Any], version: int) -> Mask:
    """The old hold-out of a `Dataset`. Version 1 took single samples, and version 2 whole groups."""
    strata = np.array([record.stratum for record in records], np.intp)
    if version == 1:
        held = np.zeros(len(records), bool)
        for stratum in range(strata.max() + 1):
            rows = np.flatnonzero(strata == stratum)
            order = np.random.default_rng([dataset.settings.seed, len(rows)]).permutation(rows)
            held[order[: _count(dataset, len(rows))]] = True
        return held
    has_groups = len({record.group for record in records} - {""}) >= max(dataset.min_groups, 4)
    originals = [re.fullmatch(r"(.+)\.rf\.\w{20,}\.\w+", record.file.name) for record in records]
    groups = [
        (has_groups and record.group) or (original[1] if original else row)
        for row, (record, original) in enumerate(zip(records, originals, strict=True))
    ]
    return hold_out_groups(dataset, [record.digest for record in records], numbered(groups), strata)


def hold_out_groups(dataset: AnyDataset, digests: Sequence[Hashable], groups: Rows, strata: Rows) -> Mask:
    """Version 2: whole groups in a seeded order, while each brings its strata nearer to their share."""
    copies = numbered(digests)
    groups = np.unique(groups[np.unique(copies, return_index=True)[1]][copies], return_inverse=True)[1]
    sizes = np.bincount(strata[strata >= 0])
    left, missing = sizes, np.array([_count(dataset, int(size)) for size in sizes])
    taken = [np.bincount(strata[rows][strata[rows] >= 0], minlength=len(sizes)) for rows in rows_by_group(groups)]

    def leaves_some(group: int) -> bool:
        return bool(((taken[group] < left) | (taken[group] == 0)).all())

    chosen = []
    for group in np.random.default_rng([dataset.settings.seed, len(groups)]).permutation(len(taken)):
        if np.abs(missing - taken[group]).sum() < np.abs(missing).sum() and leaves_some(group):
            chosen.append(group)
            left, missing = left - taken[group], missing - taken[group]
    for stratum in np.flatnonzero((missing > 0) & (left == sizes)):
        candidates = np.unique(groups[strata == stratum])
        smallest = min(candidates, key=lambda group: taken[group].sum())
        if len(candidates) >= 4 and smallest not in chosen and leaves_some(smallest):
            chosen.append(smallest)
            left = left - taken[smallest]
    return np.isin(groups, chosen)


def _count(dataset: AnyDataset, size: int) -> int:
    return held_out_count(size, dataset.settings.val_fraction, dataset.max_held_out, dataset.min_held_out)
