"""The build hook that lets pip install a task alone. Each task's _backend.py takes it from here.

pip resolves dependencies from the prepared metadata, in which the pin on accelvision-common becomes the place of
this folder. Built wheels keep the plain pin, so they hold no path.
"""

import re
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.build import build_wheel

_COMMON = Path(__file__).resolve().parent


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(Path(folder, build_wheel(folder))) as wheel:
        members = [name for name in wheel.namelist() if name.partition("/")[0].endswith(".dist-info")]
        wheel.extractall(metadata_directory, members)
    name = members[0].partition("/")[0]
    metadata = Path(metadata_directory, name, "METADATA")
    requirement = f"Requires-Dist: accelvision-common @ {_location()}"
    text = re.sub(r"Requires-Dist: accelvision-common==\S+", lambda _: requirement, metadata.read_text("utf-8"))
    metadata.write_text(text, "utf-8")
    return name


def _location() -> str:
    """pip's temporary clones each have another path, and two tasks must ask for the same common."""
    root = _COMMON.parents[1]
    if not (root / ".git").exists() or not any(
        part.startswith(("pip-req-build-", "pip-install-")) for part in root.parts
    ):
        return _COMMON.as_uri()

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout.strip()

    origin = git("remote", "get-url", "origin")
    if "://" not in origin:  # a path, or USER@HOST:PATH
        origin = Path(origin).as_uri() if Path(origin).is_absolute() else f"ssh://{origin.replace(':', '/', 1)}"
    origin = origin.replace("file:///", "file://localhost/")  # older pips want a host
    return f"git+{origin}@{git('rev-parse', 'HEAD')}#subdirectory=packages/common"
