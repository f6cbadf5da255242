"""Finds and reads the sources that the data flags name, as the splits that they were given in."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelvision_common.config.settings import as_tuple, data_name, named_sources
from accelvision_common.data.dataset import AnyDataset, Dataset, Source
from accelvision_common.data.files import scanning
from accelvision_common.data.map_pixels import map_pixels
from accelvision_common.data.splits.names import TITLES, UNSPLIT, assign_splits, ends_in_split, to_score, to_validate
from accelvision_common.data.tables import local_path
from accelvision_common.errors import require
from accelvision_common.media.images import BadSample

Found = Mapping[str, Sequence[Any]]


def read_splits(dataset: AnyDataset) -> dict[str, Any]:
    """The usable samples of train and, where they are given, of val and test."""
    config, findings = dataset.settings, dataset.findings
    sources = find_sources(dataset)
    entries = {
        "train": [entry for found in sources for split in ("train", UNSPLIT) for entry in found.get(split, ())],
        **{split: [entry for found in sources for entry in found.get(split, ())] for split in ("val", "test")},
    }
    given = " and ".join(TITLES[split] for split in entries if entries[split])
    require(entries["train"], f"{data_name(config)} has no training {dataset.noun}, only {given} data.")
    for split, flag, choose in (("val", config.val_data, to_validate), ("test", config.test_data, to_score)):
        if names := as_tuple(flag):
            others = [_find(dataset, Source(name, local_path(name), split)) for name in names]
            entries[split] = [entry for found in others for entry in found[choose(found)]]
            findings.readings |= dict.fromkeys(names, f"{TITLES[split]} data")

    limit = None if dataset.purpose == "export" else config.max_samples
    splits = {
        split: read_entries(dataset, found, split, limit if split == "train" else None)
        for split, found in entries.items()
        if found
    }
    splits = dataset.prepare(splits)
    for lines in (findings.errors, findings.warnings):  # a file may be in two splits
        lines[:] = dict.fromkeys(lines)
    for split in list(splits) if dataset.purpose != "export" else ():
        if reason := dataset.unusable_reason(splits[split], split):
            if split != "test":
                raise findings.unusable(f"The {TITLES[split]} data {reason}.")
            findings.warnings.append(f"the test split is not scored: it {reason}")
            del splits[split]
    return splits


def find_sources(dataset: AnyDataset) -> list[Found]:
    """The splits of each value of --data, and of each pair of named parts.

    Among several sources, one that is itself named after a split is that split, as `data/*` would have it.
    """
    names = list(dict.fromkeys(named_sources(dataset.settings)))
    sources = [Source(name, local_path(name), second=local_path(second) if second else None) for name, second in names]
    firsts, seconds = (_named_splits([pair[part] or pair[0] for pair in names]) for part in (0, 1))
    results: list[Found] = []
    for source, first, second in zip(sources, firsts, seconds, strict=True):
        found = _find(dataset, source, prefix=f"{Path(source.name).name}/" if len(sources) > 1 else "")
        if len(sources) > 1 and set(found) <= {"train", UNSPLIT}:
            split = second if first == UNSPLIT else first
            found = {split: [entry for entries in found.values() for entry in entries]}
            dataset.findings.readings[source.name] = f"{TITLES[split]} data"
        results.append(found)
    return results


def _named_splits(names: Sequence[str]) -> list[str]:
    """Unless a source is named as training data, a distant parent such as `dev` in ~/dev/cats/batch1 names no split."""
    paths = [Path(name).absolute() for name in names]
    root = Path(os.path.commonpath(paths))
    splits = assign_splits(paths, root, strict=False)
    if "train" not in splits.values():
        for path in paths:
            splits[path] = splits[path] if ends_in_split(path.relative_to(root)) else UNSPLIT
    return [splits[path] for path in paths]


def _find(dataset: AnyDataset, source: Source, prefix: str = "") -> Found:
    is_folder = source.path.is_dir()
    dataset.roots.setdefault(source.path if is_folder else source.path.parent, prefix if is_folder else "")
    with scanning() as scan:
        found = dataset.find(source)
    dataset.findings.warnings += scan.warnings()
    require(found, f"{source.name} holds no {dataset.noun}.")
    return found


def read_entries(dataset: AnyDataset, entries: Sequence[Any], split: str, limit: int | None) -> Any:
    dataset.findings.errors += [str(entry) for entry in entries if isinstance(entry, BadSample)]
    records = dataset.read([entry for entry in entries if not isinstance(entry, BadSample)], split, limit)
    return map_pixels(dataset, records, split) if isinstance(dataset, Dataset) else records
