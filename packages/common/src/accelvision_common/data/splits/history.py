"""What a resumed run, or an --init model, has recorded about its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accelvision_common.data.splits.split_file import StoredSplit
from accelvision_common.media.pixel_mapping import PixelMapping
from accelvision_common.storage.provenance import Provenance


@dataclass(frozen=True, kw_only=True)
class History:
    """Empty for a new run without --init. A run that starts from --init has only `provenance`."""

    provenance: Provenance | None = None
    """What the starting weights were trained on."""
    fingerprint: str | None = None
    """The fingerprint of the data of a run that resumes."""
    split: StoredSplit | None = None
    pixel_mappings: Sequence[PixelMapping] = ()
    unsplit_config: Path | None = None
    """The config.yaml of a checkpoint that predates split.json, whose split is still to be migrated."""
