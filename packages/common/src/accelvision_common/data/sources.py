"""Finds and reads the sources that the data flags name, keeping the splits that the user gave."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from accelvision_common.config.settings import as_tuple, data_name, named_sources
from accelvision_common.data.dataset import AnyDataset, Dataset, DataSource
from accelvision_common.data.files import IMAGE_SUFFIXES, Scan, find_files, scanning
from accelvision_common.data.map_pixels import map_pixels
from accelvision_common.data.splits.names import TITLES, UNSPLIT, assign_splits, ends_in_split, to_score, to_validate
from accelvision_common.data.tables import is_table, local_path
from accelvision_common.errors import require
from accelvision_common.media.images import BadSample, ImageFile

Found = Mapping[str, Sequence[Any]]

_TEXT_SUFFIXES = (".csv", ".json", ".txt", ".xml", ".yaml", ".yml")


def read_splits(dataset: AnyDataset) -> dict[str, Any]:
    """The usable samples of train, and of val and test if they are given."""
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
            others = [_find(dataset, DataSource(name, local_path(name), split)) for name in names]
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

    Among several sources, one that is named after a split is that split, so `--data data/*` keeps the splits.
    """
    names = list(dict.fromkeys(named_sources(dataset.settings)))
    sources = [
        DataSource(name, local_path(name), second=local_path(second) if second else None) for name, second in names
    ]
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


def _find(dataset: AnyDataset, source: DataSource, prefix: str = "") -> Found:
    is_folder = source.path.is_dir()
    dataset.roots.setdefault(source.path if is_folder else source.path.parent, prefix if is_folder else "")
    with scanning() as scan:
        is_searched = (source.second or source.path).is_dir() and not is_table(source.name)
        for folder in {source.path, source.second or source.path} if is_searched else ():
            find_files(folder, ())
        files = sorted(scan.seen, key=Path.as_posix)
        found = dataset.find(source)
    scan.skipped = {path: reason for path, reason in scan.skipped.items() if path not in scan.used}
    dataset.findings.warnings += scan.warnings()
    if not found:
        raise dataset.findings.unusable(f"{source.name} holds no {dataset.noun}.")
    _count_unused(dataset, found, files, scan)
    return found


def _count_unused(dataset: AnyDataset, found: Found, files: Sequence[Path], scan: Scan) -> None:
    """Count the folders of images and the text files that are in no sample, and that no reader has reported."""
    findings, entries = dataset.findings, [entry for part in found.values() for entry in part]
    own = chain.from_iterable(map(_files_of, entries)) if isinstance(dataset, Dataset) else scan.taken
    used = set(map(os.path.abspath, chain(own, scan.used, scan.skipped)))
    errors = (str(entry) for entry in entries if isinstance(entry, BadSample))
    reported = "\n".join(chain(*findings.readings.items(), findings.warnings, findings.errors, errors))

    folders = defaultdict(list)
    for image in (file for file in files if file.suffix.lower() in IMAGE_SUFFIXES):
        folders[image.parent].append(image)
    # Within a folder that it uses, a reader itself counts the images that it leaves out.
    unused = (one for one in folders.values() if used.isdisjoint(map(os.path.abspath, one)))
    images = [image for folder in unused if str(folder[0]) not in reported for image in folder]
    findings.skip(images, "no sample uses their folder", "images")

    stems = {Path(file).stem for file in used}  # a reader may open a sample's label file by its name
    texts = [file for file in files if file.suffix.lower() in _TEXT_SUFFIXES and file.stem not in stems]
    if texts := [file for file in texts if file.name not in reported]:
        count = f"{len(texts):,}, such as {texts[0].name}, not read as data"
        findings.counts["other text files"] = "; ".join(filter(None, [findings.counts.get("other text files"), count]))


def _files_of(entry: Any) -> Iterator[Path]:
    """The image files among the fields of an entry, such as its image and its mask."""
    values = entry if isinstance(entry, tuple) else getattr(entry, "__dict__", {"": entry}).values()
    sources = (value.source if isinstance(value, ImageFile) else value for value in values)
    return (source for source in sources if isinstance(source, Path))


def read_entries(dataset: AnyDataset, entries: Sequence[Any], split: str, limit: int | None) -> Any:
    dataset.findings.errors += [str(entry) for entry in entries if isinstance(entry, BadSample)]
    records = dataset.read([entry for entry in entries if not isinstance(entry, BadSample)], split, limit)
    return map_pixels(dataset, records, split) if isinstance(dataset, Dataset) else records
