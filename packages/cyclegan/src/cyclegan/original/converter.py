"""The `convert` command's flags."""

from pathlib import Path

from accelvision_common.api import Converter
from cyclegan.arguments import ConvertArgs
from cyclegan.model import StoredModel
from cyclegan.original.checkpoints import read_any, write_original


class CycleGANConverter(Converter[StoredModel]):
    def read_original(self, path: Path) -> StoredModel:
        return read_any(path)

    def read(self, args: ConvertArgs) -> StoredModel:
        """--network refers to the .pth file, which may be the input or the output."""
        return read_any(args.input, args.network if args.output.suffix == ".safetensors" else None)

    def write_original(self, model: StoredModel, args: ConvertArgs) -> None:
        write_original(model, args.output, args.network, args.module_prefix, args.overwrite)

    def describe(self, model: StoredModel, path: Path) -> str:
        return f"Wrote {', '.join(model.networks)} to {path}"
