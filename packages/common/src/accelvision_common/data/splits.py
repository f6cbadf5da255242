"""What splits are called, and which of several a command takes."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.files import find_files, subfolder

SPELLINGS = {"train": ("train", "training"), "val": ("val", "valid", "validation", "dev"), "test": ("test", "testing")}
SPLIT_OF = {spelling: split for split, spellings in SPELLINGS.items() for spelling in spellings}
UNSPLIT = "unsplit"
"""Samples that name no split, beside others that do. They are trained on."""
TITLES = {"train": "training", "val": "validation", "test": "test", UNSPLIT: "unsplit"}


def split_named_in(parts: Iterable[str], default: str = "train") -> str:
    """By the first word of a path that names a split, as in train/images or ch4_test_images."""
    words = re.findall(r"[a-z]+", " ".join(parts).lower())
    return next((SPLIT_OF[word] for word in words if word in SPLIT_OF), default)


def split_folders(root: Path) -> dict[str, Path]:
    """The sub-folders that are named after a split, in any spelling."""
    return {split: folder for split, names in SPELLINGS.items() if (folder := subfolder(root, *names))}


def note_outside(root: Path, folders: Collection[Path], findings: Findings) -> None:
    """Count the pictures that lie in other folders of `root` than the splits' own."""
    others = [file for file in find_files(root) if file.parent != root and not any(map(file.is_relative_to, folders))]
    if others:
        findings.warnings.append(f"{len(others):,} pictures, such as {others[0]}, are in no split's folder: skipped")


def to_score(splits: Mapping[str, object]) -> str:
    """The split that `evaluate` takes."""
    return next(name for name in ("test", "val", UNSPLIT, "train") if name in splits)


def to_validate(splits: Mapping[str, object]) -> str:
    """The split that --val-data means."""
    return next(name for name in ("val", UNSPLIT, "test", "train") if name in splits)
