"""Implements `east convert`."""

from pathlib import Path

from accelvision_common.errors import require
from accelvision_common.inference.conversion import Converter
from accelvision_common.storage.model_file import is_ours
from east.arguments import ConvertArgs
from east.model import StoredModel
from east.original.checkpoints import read_any, write_original


class EastConverter(Converter[StoredModel]):
    def read_original(self, path: Path) -> StoredModel:
        return read_any(path)

    def read(self, args: ConvertArgs) -> StoredModel:
        require(
            args.size is None or not is_ours(args.input), "--size is for .pth files: our model files record their size."
        )
        return read_any(args.input, args.size)

    def write_original(self, model: StoredModel, args: ConvertArgs) -> None:
        write_original(model, args.output, args.module_prefix, args.overwrite)

    def describe(self, model: StoredModel, path: Path) -> str:
        return f"Wrote {path}, for images {model.spec.resize}"
