"""The commands that every task has, other than `train`."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.cli.check import check_data
from accelvision_common.console import say
from accelvision_common.data.images import ImageFile
from accelvision_common.data.loading import read_scored
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.evaluation import score
from accelvision_common.errors import require
from accelvision_common.fast.folding import fold_norms
from accelvision_common.fast.layers import to_device
from accelvision_common.inference.folders import predict_pictures
from accelvision_common.inference.lanes import twin
from accelvision_common.settings import to_dict
from accelvision_common.storage.model_file import is_ours
from accelvision_common.storage.originals import converts_to_ours
from face3d.config import Config, ConvertArgs, EvaluateArgs, PredictArgs
from face3d.data.dataset import FaceDataset
from face3d.data.sources import Companions
from face3d.detection import given_points
from face3d.metrics import FaceScorer
from face3d.model.coefficients import Coefficients
from face3d.model.spec import FaceModelRecord, StoredModel, embedded
from face3d.original.checkpoints import read_any, write_original
from face3d.outputs import PATTERNS, Writer
from face3d.predict import Predictor


def check(config: Config) -> None:
    check_data(FaceDataset, config)


def evaluate(args: EvaluateArgs) -> dict[str, float]:
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    model = StoredModel.read(args.model)
    network = to_device(model.network(), runtime.device, args.fast)
    scorer = FaceScorer(network, model.scene(args.face_model).to(runtime.device))
    return score(runtime, scorer, read_scored(FaceDataset, args, model.spec, Config.task))


def predict(args: PredictArgs) -> None:
    require(args.refine >= 0, "--refine must be at least 0.")
    require(32 <= args.texture_size <= 4096, "--texture-size must be from 32 to 4096.")
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    predictor = Predictor(read_any(Path(args.model).expanduser()), args.face_model, runtime.device, args.fast)
    writer, companions = Writer(predictor.scene.model, args.formats, args.texture_size, args.input), Companions()
    if args.fast:
        fold_norms(predictor.network)

    def reconstruct(file: ImageFile, outputs: Sequence[Path], predictor: Predictor = predictor) -> None:
        if companions.is_mask(Path(file.location)):
            return
        photo = file.rgb()
        given = given_points(file, photo.size, companions)
        faces = predictor(photo, points=given, cropped=args.cropped, refine=args.refine)
        if not faces:
            say(f"No face was found in {file.location}")
        writer.write(photo, faces, given, outputs)

    def another() -> Callable[[ImageFile, Sequence[Path]], None]:
        other = copy.copy(predictor)  # before it has a detector, which threads cannot share either
        other.network = twin(predictor.network)
        return partial(reconstruct, predictor=other)

    predict_pictures(
        runtime,
        args.input,
        args.output,
        PATTERNS,
        reconstruct,
        columns=args.columns,
        another=another if args.fast else None,
    )


def convert(args: ConvertArgs) -> None:
    args.camera.validate()
    to_ours, model = converts_to_ours(args.input, args.output), read_any(args.input)
    if not to_ours:
        write_original(model, args.output)
        return
    spec, weights = model.spec if is_ours(args.input) else replace(model.spec, camera=args.camera), model.weights
    if args.face_model is not None:
        face_model = model.scene(args.face_model).model
        spec, weights = replace(spec, face_model=FaceModelRecord.of(face_model)), weights | embedded(face_model)
        say(f"Face model: {face_model.describe()}")
    StoredModel(spec, weights, model.source).write(args.output)
    say(f"Wrote {args.output}" + ("" if spec.face_model else ". It has no face model, so predict needs --face-model."))


def export(args: ExportArgs) -> None:
    from accelvision_common.inference.onnx_export import export_onnx  # the other commands need no ONNX

    model = StoredModel.read(args.model)
    spec, random = model.spec, torch.Generator().manual_seed(0)
    size = spec.camera.size
    export_onnx(
        model.network(),
        args.output,
        examples=[{"crop": torch.rand(batch, 3, size, size, generator=random)} for batch in (2, 1)],
        free_axes={"crop": {0: "batch"}},
        outputs=["coefficients"],
        metadata={
            "task": Config.task,
            "crop": f"float32 NCHW, RGB, value / 255; {size} px square, aligned by five points",
            "coefficients": dict(zip(Coefficients._fields, spec.modes.widths, strict=True)),
            "expression_names": spec.face_model.expression_names if spec.face_model else (),
            "expression_range": "clamp exp to [0, 1] where the expressions have names",
            "camera": to_dict(spec.camera),
        },
    )
