"""Applies the flags of the `convert` command."""

from dataclasses import replace
from pathlib import Path

from accelvision_common.api import Converter
from accelvision_common.console import say
from accelvision_common.storage import is_ours
from face3d.arguments import ConvertArgs
from face3d.model import StoredModel, face_model_weights
from face3d.morphable.sources import load_face_model
from face3d.original.checkpoints import read_any, write_original
from face3d.spec import FaceModelRecord


class Face3DConverter(Converter[StoredModel]):
    def read_original(self, path: Path) -> StoredModel:
        return read_any(path)

    def read(self, args: ConvertArgs) -> StoredModel:
        args.camera.validate()
        model = read_any(args.input)
        if args.output.suffix != ".safetensors":  # the original's file holds neither a camera nor a face model
            return model
        spec, weights = model.spec if is_ours(args.input) else replace(model.spec, camera=args.camera), model.weights
        if args.face_model is not None:
            face_model = load_face_model(model.spec.face_model, model.assets, args.face_model)
            spec = replace(spec, face_model=FaceModelRecord.of(face_model))
            weights = weights | face_model_weights(face_model)
            say(f"Face model: {face_model.describe()}")
        return StoredModel(spec, weights, model.source, provenance=model.provenance)

    def write_original(self, model: StoredModel, args: ConvertArgs) -> None:
        write_original(model, args.output, args.overwrite)

    def describe(self, model: StoredModel, path: Path) -> str:
        remark = "" if model.spec.face_model else ". It has no face model, so predict needs --face-model."
        return f"Wrote {path}{remark}"
