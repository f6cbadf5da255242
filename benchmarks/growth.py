"""How `check` grows with the data."""

import sys
from importlib import import_module
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES
from benchmarks.processes import Figures, measure


def check_copies(task: str, scratch: Path, files: int) -> Figures:
    """A first check of the demo data, with its training part copied until it has about so many `files`."""
    folder = scratch / f"{task}-{files}"
    import_module(f"{task}.data.demo").write_demo_data(folder)
    originals = [path for path in folder.rglob("*") if path.is_file() and "train" in str(path.relative_to(folder))]
    copies = max(files // max(len(originals), 1000 if task == "c3dpo" else 0), 1)  # its one file has 6,000 samples
    for path in originals:
        content = path.read_bytes()
        for copy in range(1, copies):
            tail = str(copy).encode() if path.suffix in IMAGE_SUFFIXES else b""  # or the check's cache would know it
            path.with_stem(f"{path.stem}-{copy}").write_bytes(content + tail)
    return measure([sys.executable, "-m", task, "check", "--data", folder]) | {"files": copies * len(originals)}
