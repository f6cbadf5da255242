"""The split policy: from a task's `Dataset` and the settings to the data of `train`, `check` and `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.config import TrainConfig
from accelvision_common.console import say
from accelvision_common.data.dataset import AnyDataset, Dataset, DataSettings
from accelvision_common.data.files import scanning
from accelvision_common.data.holdout import SampleIndex, hold_out
from accelvision_common.data.images import BadSample
from accelvision_common.data.map_pixels import map_pixels
from accelvision_common.data.parquet import Row
from accelvision_common.data.samples import Data, Samples, spread
from accelvision_common.data.splits import TITLES, UNSPLIT, to_score, to_validate
from accelvision_common.errors import require

_NAMED = 3  # samples in one warning


def read_data(kind: type[AnyDataset], config: TrainConfig) -> Any:
    """The `Data` of a run, in the task's own subclass. Bad samples are left out, and listed in its `findings`."""
    return build_data(kind(config))


def build_data(dataset: AnyDataset) -> Data:
    config, findings = dataset.settings, dataset.findings
    splits = _read_splits(dataset, config.max_samples)
    for split in list(splits):
        if reason := dataset.shortfall(splits[split], split):
            if split != "test":
                raise findings.unusable(f"The {TITLES[split]} data {reason}.")
            findings.warnings.append(f"the test split is not scored: it {reason}")
            del splits[split]

    as_given = dict(splits)
    if "val" not in splits:
        splits["train"], splits["val"] = _held_out(dataset, splits["train"])
    splits = {split: splits[split] for split in ("train", "val", "test") if splits.get(split) is not None}
    hashed = as_given if dataset.data_version == 1 and dataset.v1_fingerprint_precedes_hold_out else splits
    for split in ("train", "val"):
        if split in hashed:
            dataset.fingerprint(hashed[split], split)

    if "val" in splits and config.max_val_samples:
        splits["val"] = dataset.select(splits["val"], np.array(spread(len(splits["val"]), config.max_val_samples)))
    indices = {split: dataset.index(records) for split, records in splits.items()}
    if "test" in splits and "val" in as_given and set(indices["test"].digests) <= set(indices["val"].digests):
        findings.warnings.append("the test split is the validation data, which chooses the model: it is no test of it")
        del splits["test"], indices["test"]
    findings.warnings += _overlaps(indices, dataset.noun)
    for split, records in splits.items():
        findings.counts["validation" if split == "val" else split] = dataset.describe(records)

    data = replace(dataset.build(splits), pixel_mappings=dataset.pixel_mappings)
    for split, samples in (("val", data.val), ("test", data.test)):
        if samples is not None:
            _name(samples, indices[split])
    return data


def read_scored(kind: type[AnyDataset], args: DataSettings, model: Any, task: str) -> Any:
    """The `Samples` that `evaluate` scores, in the task's own subclass. `model` is the model's spec."""
    require(args.max_samples is None or args.max_samples >= 1, "--max-samples must be at least 1.")
    dataset = kind(args, "evaluate", model)
    found = _find(dataset, args.data)
    name = to_score(found)
    records = dataset.prepare({"test": _read(dataset, found[name], "test", args.max_samples)})["test"]
    if reason := dataset.shortfall(records, "test"):
        raise dataset.findings.unusable(f"The scored data {reason}.")
    dataset.findings.raise_on_errors(args.skip_bad, task)
    is_named = name != UNSPLIT and (len(found) > 1 or name != "train")
    say(f"Scoring {dataset.describe(records)}" + (f" of the {name} split" if is_named else ""))
    samples = dataset.samples(records, "test")
    _name(samples, dataset.index(records))
    return samples


def table_rows(kind: type[AnyDataset], config: TrainConfig) -> Iterator[Row]:
    """Every usable sample, in the split that it was given in, so that the table trains as its source does."""
    dataset = kind(config, "export")
    return dataset.table(_read_splits(dataset, limit=None))


def write_demo(kind: type[AnyDataset], config: TrainConfig, folder: Path) -> None:
    kind(config).write_demo(folder)


def _read_splits(dataset: AnyDataset, limit: int | None) -> dict[str, Any]:
    config = dataset.settings
    found = _find(dataset, config.data)
    require(
        "train" in found or UNSPLIT in found,
        f"{config.data} has no training {dataset.noun}, only {' and '.join(found)}.",
    )
    entries = {"train": [*found.get("train", ()), *found.get(UNSPLIT, ())]}
    if config.val_data is not None:
        others = _find(dataset, config.val_data, is_val_data=True)
        found = {**found, "val": others[to_validate(others)]}
    entries |= {split: list(found[split]) for split in ("val", "test") if split in found}
    splits = {split: _read(dataset, entries[split], split, limit if split == "train" else None) for split in entries}
    splits = dataset.prepare(splits)
    for lines in (dataset.findings.errors, dataset.findings.warnings):  # a file may be in two splits
        lines[:] = dict.fromkeys(lines)
    return splits


def _find(dataset: AnyDataset, name: str | None, is_val_data: bool = False) -> Mapping[str, Sequence[Any]]:
    assert name is not None
    with scanning(dataset.data_version) as scan:
        found = dataset.find(name, is_val_data)
    dataset.findings.warnings += scan.warnings()
    require(found, f"{name} holds no {dataset.noun}.")
    return found


def _read(dataset: AnyDataset, entries: Sequence[Any], split: str, limit: int | None) -> Any:
    dataset.findings.errors += [str(entry) for entry in entries if isinstance(entry, BadSample)]
    records = dataset.read([entry for entry in entries if not isinstance(entry, BadSample)], split, limit)
    return map_pixels(dataset, records) if isinstance(dataset, Dataset) else records


def _held_out(dataset: AnyDataset, records: Any) -> tuple[Any, Any]:
    fraction, seed = dataset.settings.val_fraction, dataset.settings.seed
    if dataset.data_version == 1:
        return dataset.v1_hold_out(records, fraction, seed)
    held = hold_out(dataset.index(records), fraction, seed, dataset.max_held_out, dataset.min_held_out)
    return dataset.divide(records, held)


def _overlaps(indices: Mapping[str, SampleIndex], noun: str) -> Iterator[str]:
    """A warning for the copies within the training data, and one for each two splits that share samples."""
    for split, other in (("train", "train"), ("val", "train"), ("test", "train"), ("test", "val")):
        if split not in indices or other not in indices:
            continue
        ours, theirs = indices[split], indices[other]
        # By row, since a task may spell out its locations only on demand.
        first = dict(zip(reversed(theirs.digests), reversed(range(len(theirs.digests))), strict=True))
        rows = ((row, first[digest]) for row, digest in enumerate(ours.digests) if digest in first)
        pairs = ((ours.locations[row], theirs.locations[twin]) for row, twin in rows if split != other or row != twin)
        shared = [(copy, original) for copy, original in pairs if split != other or copy != original]
        if shared:
            named = "; ".join(
                copy if copy == original else f"{copy} = {original}" for copy, original in shared[:_NAMED]
            )
            are = "copies of others" if split == other else f"also {TITLES[other]} {noun}"
            more = "; ..." if len(shared) > _NAMED else ""
            yield f"{len(shared)} of the {TITLES[split]} {noun} are {are}: {named}{more}"


def _name(samples: Samples, index: SampleIndex) -> None:
    samples.ids = samples.ids or [str(name) for name in index.ids]
