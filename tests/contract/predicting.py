"""Inputs for `predict`, in whatever form a task takes them."""

import shutil
from pathlib import Path

from accelvision_common.storage.manifest import MANIFEST


def place_input(subject, folder, stem):
    """A copy of a good input, named `stem`, with the points that it needs if it is a face."""
    candidates = [subject.inputs] if subject.inputs.is_file() else sorted(subject.inputs.iterdir())
    good = next(path for path in candidates if path.suffix in (".png", ".jpg", ".npz"))
    for source in (good, *good.parent.glob(f"detections/{good.stem}.txt")):
        target = Path(folder, source.relative_to(good.parent)).with_name(stem + source.suffix)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    return Path(folder, stem + good.suffix)


def predict_command(subject, model, source, output, *flags):
    """A `predict` command that writes every kind of file that the task has."""
    extras = {
        "east": ["--zip", "--crops", "--pixel-threshold", 0],
        "face3d": ["--formats", "all", "--texture-size", 32],
    }
    return ["predict", "--model", model, "--input", source, "--output", output, *extras.get(subject.name, []), *flags]


def contents(folder):
    """The content of every file except the manifest."""
    files = [path for path in sorted(Path(folder).rglob("*")) if path.is_file() and path.name != MANIFEST]
    return {path.relative_to(folder): path.read_bytes() for path in files}
