"""Applies the flags of the `convert` command."""

from dataclasses import replace
from pathlib import Path

from accelvision_common.api import Converter
from accelvision_common.console import say
from accelvision_common.storage import is_ours
from refinenet.arguments import ConvertArgs
from refinenet.data.classes import with_class_names
from refinenet.model import StoredModel
from refinenet.original.checkpoints import read_any, write_original


class RefineNetConverter(Converter[StoredModel]):
    def read_original(self, path: Path) -> StoredModel:
        model = read_any(path)
        if model.spec.decoder.arch == "full":
            say(
                "Assumed --origin upstream, which pools at stride 4. If the Ascend port trained this file, convert it "
                "with --origin ascend: the file does not show which, and the wrong one gives wrong predictions."
            )
        return model

    def read(self, args: ConvertArgs) -> StoredModel:
        is_known = args.origin is not None or is_ours(args.input)
        model = read_any(args.input, args.origin) if is_known else self.read_original(args.input)
        spec = replace(model.spec, labels=with_class_names(model.spec.labels, args.classes))
        return StoredModel(spec, model.weights, model.source, provenance=model.provenance)

    def write_original(self, model: StoredModel, args: ConvertArgs) -> None:
        write_original(model, args.output, args.module_prefix, args.overwrite)
