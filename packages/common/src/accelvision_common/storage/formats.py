"""The version of each stored format. Settings of an earlier one are read through `migrations`."""

from pathlib import Path
from typing import Literal

from accelvision_common.errors import require

Format = Literal["config", "model", "checkpoint", "results", "split"]

_VERSIONS: dict[Format, int] = {"config": 3, "model": 3, "checkpoint": 1, "results": 1, "split": 1}


def version_of(name: Format) -> int:
    return _VERSIONS[name]


def check_version(name: Format, found: object, path: Path) -> None:
    require(
        isinstance(found, int) and 1 <= found <= version_of(name),
        f"{path} is in {name} format {found}, and this accelvision reads up to format {version_of(name)}. "
        "Upgrade accelvision to open it.",
    )
