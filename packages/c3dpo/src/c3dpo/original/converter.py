"""The `convert` command, between our models and the original's checkpoints."""

from dataclasses import replace
from pathlib import Path

from accelvision_common.api import Converter
from accelvision_common.errors import require
from accelvision_common.storage import is_ours
from c3dpo.arguments import ConvertArgs
from c3dpo.model import StoredModel
from c3dpo.original.checkpoints import SETTINGS_FILE, read_any, write_original


class C3DPOConverter(Converter[StoredModel]):
    def read_original(self, path: Path) -> StoredModel:
        return read_any(path)

    def read(self, args: ConvertArgs) -> StoredModel:
        require(args.radius is None or args.radius > 0, "--radius must be above 0.")
        model = read_any(args.input, args.settings)
        spec = model.spec
        if args.radius is not None:
            require(not spec.active_parts.scales_samples, "This model already scales each sample: omit --radius.")
            spec = replace(spec, normalize=replace(spec.normalize, scale="sample", radius=args.radius))
        if args.mirror:
            require(not spec.camera.is_perspective, "A perspective model has learned the true shape: omit --mirror.")
            spec = replace(spec, mirror=not spec.mirror)
        return StoredModel(spec, model.weights, model.source, provenance=model.provenance)

    def write_original(self, model: StoredModel, args: ConvertArgs) -> None:
        read_with = args.settings or Path(model.source).with_name(SETTINGS_FILE)
        write_original(model, args.output, args.overwrite, () if is_ours(args.input) else [read_with])

    def describe(self, model: StoredModel, path: Path) -> str:
        return f"Wrote a model of {model.spec.points} points to {path}"
