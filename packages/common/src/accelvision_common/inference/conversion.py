"""Converts between a task's models and the checkpoints of its original implementation."""

from pathlib import Path
from typing import Any, Generic, TypeVar

from accelvision_common.errors import UserError
from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.storage.model_file import is_ours
from accelvision_common.storage.originals import SUFFIXES

Model = TypeVar("Model", bound=BaseStoredModel[Any])


class Converter(Generic[Model]):
    """A task that has an original implementation overrides `read_original` and `write_original`."""

    def __init__(self, model_type: type[Model]) -> None:
        self.model_type = model_type

    def read_model(self, source: str | Path) -> Model:
        """Read what --model names: one of our models, an original's checkpoint, or a folder of such checkpoints."""
        path = Path(source).expanduser()
        files = path.glob("*") if path.is_dir() else [path]
        if is_ours(path) or not any(file.suffix.lower() in SUFFIXES for file in files):
            return self.model_type.read(source)
        return self.read_original(path)

    def read_original(self, path: Path) -> Model:
        """Read an original's checkpoint, with default values for what it does not record."""
        raise UserError(f"{self.model_type.task} reads only its own models, and {path} is not one.")

    def read(self, args: Any) -> Model:
        """Read the --input of `convert`. Override it to apply that command's other flags."""
        return self.read_model(args.input)

    def write_original(self, model: Model, args: Any) -> None:
        """Write the --output of `convert` in the original's format."""
        raise UserError(f"{self.model_type.task} writes only its own models: --output must end in .safetensors.")

    def describe(self, model: Model, path: Path) -> str:
        """The message to print after one of our models has been written."""
        return f"Wrote {path}"
