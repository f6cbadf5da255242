"""What splits are called, and which of several a command takes."""

from collections.abc import Mapping
from typing import TypeVar

Split = TypeVar("Split")

SPELLINGS = {"train": ("train", "training"), "val": ("val", "valid", "validation", "dev"), "test": ("test", "testing")}
SPLIT_OF = {spelling: split for split, spellings in SPELLINGS.items() for spelling in spellings}


def to_score(splits: Mapping[str, Split]) -> tuple[str, Split]:
    """The split that `evaluate` takes, with its name."""
    return next((name, splits[name]) for name in ("test", "val", "unsplit", "train") if name in splits)


def to_validate(splits: Mapping[str, Split]) -> Split:
    """The split that --val-data means."""
    return next(splits[name] for name in ("val", "unsplit", "test", "train") if name in splits)
